"""Forecasts of several classes: reading a user's columns, and scoring probabilities."""
