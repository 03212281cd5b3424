"""What a fitted model is, and what drives its forecasts."""
