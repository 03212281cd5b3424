"""Summaries of forecasts against observations, the scores that read them, and requirements."""
