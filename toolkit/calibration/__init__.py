"""`calibrate`: a simulation's parameters, and their score on a period held out."""
