"""`fit`, `compare`, `verify` and `predict`, and the fitted model that they share."""
