"""`optimize` and `Study`: the best parameters of a user's function or program."""
