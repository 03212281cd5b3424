"""The scikit-learn estimators: from a table to a task, and fitted models as files."""
