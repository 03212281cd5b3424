"""The default model for a predictive distribution, and for a number other than the mean."""
