"""`fit`, `compare` and `predict`: what the commands of those names do."""
