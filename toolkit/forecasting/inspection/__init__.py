"""`explain` and `drivers`: what a fitted model is, and what it relies on."""
