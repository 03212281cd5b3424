"""What a model plugin is, the task that it is given, and how one fit proceeds."""
