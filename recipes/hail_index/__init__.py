"""An evolved index of large hail, against SHIP and two models that cannot be read."""
