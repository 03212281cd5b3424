"""Finding plugins, and configuring them from specs."""
