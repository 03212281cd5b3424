"""Which rows belong together, folds that respect that, and intervals from resampling them."""
