"""Problems, optimizers, and the driver that runs one on the other."""
