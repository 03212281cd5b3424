"""`optimize` and `Study`, their result, and problem files that name an outside program."""
