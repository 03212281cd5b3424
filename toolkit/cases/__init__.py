"""From a user's table to cases: the target, the event, the predictors, groups and times."""
