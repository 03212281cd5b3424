"""Units of work that run in parallel and survive interruption, in a run folder."""
