"""Stelmach: weight bagged regression models, with and without a genetic algorithm."""
