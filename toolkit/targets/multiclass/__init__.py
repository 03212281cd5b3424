"""Three or more classes: their table and scores, the decision, and how models forecast them."""

from toolkit.targets.multiclass.target import Categories

__all__ = ["Categories"]
