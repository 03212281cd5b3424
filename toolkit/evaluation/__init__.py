"""Held-out predictions, and the intervals of their scores."""
