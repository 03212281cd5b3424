"""What each kind of target adds to verification: one module each, named as its target is."""
