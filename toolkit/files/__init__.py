"""How anything is stored: atomic writes, and the versioned archive."""
