"""Forecasts of an event: what a column of them holds, where to cut it, and its probabilities."""
