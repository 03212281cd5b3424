"""`calibrate`: the parameters of a simulation, tested on a period that the search never saw."""
