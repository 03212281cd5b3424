"""`verify`, `compare` and the evaluation in `fit`, as functions that return their results."""
