"""The committee for a range, and for a number whose score does not ask for the mean."""
