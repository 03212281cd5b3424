"""A table ready to train on, and the plugins that provide one by name."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from toolkit.arrays import Array, take_rows
from toolkit.registry.catalogue import configure
from toolkit.registry.plugin import Plugin, blame, first_line
from toolkit.targets.base import Target


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Any
    """An array or a data frame."""
    y: Array
    """Numbers. For events, 1 or 0, and for classes each row's place in `classes`."""
    description: str = ""
    feature_names: tuple[str, ...] = ()
    groups: Array | None = None
    """Rows with one value belong in one fold, and are resampled together."""
    cv: Any = None
    """A splitter that takes `groups`, or None for shuffled folds that keep groups whole."""
    weights: Array | None = None
    simulated: bool = False
    truth: Array | None = field(default=None, repr=False)
    """For simulated events, each row's true probability."""
    name: str = ""
    classes: tuple[Any, ...] = ()
    """The labels, for a target of three or more classes."""
    ordered: bool = True
    """Whether `classes` run from least to most."""

    @property
    def categories(self) -> Target | None:
        """The classes as a target, whose `score` binds a score to them."""
        return Target.kinds["categories"](self.classes, self.ordered) if self.classes else None

    @property
    def is_event(self) -> bool:
        return not self.classes and bool(np.isin(self.y, (0, 1)).all())

    def take(self, rows: Array) -> "Dataset":
        by_row = ("X", "y", "groups", "weights", "truth")
        present = {key: getattr(self, key) for key in by_row if getattr(self, key) is not None}
        return replace(self, **{key: take_rows(all_, rows) for key, all_ in present.items()})


@dataclass(frozen=True)
class DataSource(Plugin):
    """A named function from a seed to a `Dataset`. Its docstring describes it."""

    kind = "dataset"

    name: str = field(repr=False)
    load: Callable[[int], Dataset] = field(repr=False)
    description: str = field(default="", repr=False)

    @property
    def summary(self) -> str:
        return first_line(self.description or self.load.__doc__)


def load_dataset(name: Any, seed: int = 0) -> Dataset:
    """A registered data set. Only simulated ones depend on the seed."""
    source: DataSource = configure("dataset", name)
    with blame(source.kind, source.name):
        dataset = source.load(seed)
        return replace(
            dataset,
            name=source.name,
            y=np.asarray(dataset.y),
            description=dataset.description or source.description or source.summary,
        )
