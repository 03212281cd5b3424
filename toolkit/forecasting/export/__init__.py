"""`export`: a fitted model as source code."""
