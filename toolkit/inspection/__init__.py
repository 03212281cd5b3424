"""What a fitted model is, what drives it, and whether it still does what it promised."""
