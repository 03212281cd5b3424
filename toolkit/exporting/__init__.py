"""A fitted model as source code: its arithmetic as nodes, and those in Python or C."""
