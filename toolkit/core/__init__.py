"""Arrays in and arrays out: plugins, search, scores, models and runs. It imports nothing else."""
