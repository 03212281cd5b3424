"""Marzban and Haupt: train a network directly on a score, or on cross-entropy and then cut."""
