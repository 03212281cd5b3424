"""`model="auto"`: unlike members, blended on out-of-fold predictions."""

from .model import Committee

__all__ = ["Committee"]
