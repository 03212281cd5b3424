"""A user's table as cases: observations, predictors, groups and held-out folds."""
