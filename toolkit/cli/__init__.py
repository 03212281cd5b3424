"""The command line. A command parses options, calls one library function, and publishes."""
