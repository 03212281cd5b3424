"""Forecast ranges: reading their columns, and judging their coverage."""
