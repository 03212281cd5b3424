"""Reports: tables and figures, for the terminal, the run folder and notebooks."""
