"""Problems, optimizers and the driver that runs one on the other. It knows nothing of tables."""
