"""`model="formula"`: a short formula in the columns' own names, evolved with `deap.gp`."""

from .model import Formula

__all__ = ["Formula"]
