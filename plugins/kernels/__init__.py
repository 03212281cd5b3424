"""Compiled loops. All release the GIL, so that the toolkit's own threads can run them."""
