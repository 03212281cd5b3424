"""Plugins: what they share, the hooks that bring them, and the catalogue that knows them."""
