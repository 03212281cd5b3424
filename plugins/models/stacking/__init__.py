"""`model="auto"`: a stacked ensemble, whose base models are weighted out of fold."""

from .model import StackedEnsemble

__all__ = ["StackedEnsemble"]
