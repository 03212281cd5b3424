"""A number's predictive distribution, forecast as quantiles or as an ensemble."""
