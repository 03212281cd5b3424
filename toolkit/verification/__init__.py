"""Scores with intervals, held against baselines and against forecasts without skill."""
