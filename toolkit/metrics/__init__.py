"""Scores, the summaries that they read, such as the contingency table, and requirements on them."""
