"""A table ready to train on, and the plugins that provide one by name."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array, Matrix
from toolkit.core.models.folds import Splitter
from toolkit.core.registry.catalogue import configure
from toolkit.core.registry.plugin import Plugin, blame, first_line
from toolkit.data.grids.windows import Places
from toolkit.data.outcomes import Label
from toolkit.data.schema import Schema

LARGE_TABLE_ROWS = 200_000
"""Above this, fits should run one at a time on all cores, with one copy of their rows."""


@dataclass(frozen=True, eq=False)
class Doubt:
    """A predictor whose values may return in new rows, as districts do, or pass, as storms do.

    Models learn its values, and are scored both for those that they know and for new ones.
    """

    column: str | None
    """None for the regions of a map."""
    groups: Array
    known_leads: bool
    """Whether the report is of known values."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Cases to fit and score, with the rows that belong together.

    Parameters
    ----------
    X : array or data frame
    y : array
        Numbers. For events, 1 or 0, and for classes each row's place in `classes`.
    description, name : str
    feature_names : tuple of str
    groups : array, optional
        Rows with one value belong in one fold, and are resampled together.
    cv : splitter, optional
        It is given `groups`. By default, shuffled folds that keep groups whole.
    weights : array, optional
    simulated : bool
    truth : array, optional
        For simulated events, each row's true probability.
    classes : tuple
        The labels, for a target of three or more classes.
    ordered : bool
        Whether `classes` run from least to most.
    target_name : str
        What `y` is called in a table.
    """

    X: Matrix
    y: Array
    description: str = ""
    feature_names: tuple[str, ...] = ()
    groups: Array | None = None
    cv: Splitter | None = None
    weights: Array | None = None
    simulated: bool = False
    truth: Array | None = field(default=None, repr=False)
    name: str = ""
    classes: tuple[Label, ...] = ()
    ordered: bool = True
    crossed: Array | None = field(default=None, repr=False)
    """A second grouping, such as stations beside days, that held-out rows must not share either."""
    schema: Schema | None = field(default=None, repr=False)
    """Of a data frame that has been read by one."""
    places: Places | None = field(default=None, repr=False)
    """Where each row lies, if the rows are the cells of a grid."""
    target_name: str = "target"
    doubt: Doubt | None = field(default=None, repr=False)
    """About the groups of all the rows. A part of them has none."""

    @property
    def is_event(self) -> bool:
        return not self.classes and bool(np.isin(self.y, (0, 1)).all())

    @property
    def predictor_names(self) -> list[str]:
        if self.feature_names:
            return list(self.feature_names)
        if isinstance(self.X, pd.DataFrame):
            return [str(name) for name in self.X.columns]
        return [f"x{position}" for position in range(np.shape(self.X)[1])]

    @property
    def roles(self) -> dict[str, str]:
        """The columns of `to_frame` that hold the target, and any groups and weights."""
        names = {"target": self.target_name}
        if self.groups is not None:
            names["groups"] = "group"
        if self.weights is not None:
            names["weights"] = "weight"
        for role in names:
            while names[role] in self.predictor_names:
                names[role] += "_"
        return names

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the predictors, the target, and any `group` and `weight`.

        Returns
        -------
        data frame
        """
        target: Array | pd.Categorical = np.asarray(self.y)
        if self.classes:
            target = pd.Categorical.from_codes(target.astype(int), self.classes, self.ordered)
        values = {"target": target, "groups": self.groups, "weights": self.weights}
        frame = pd.DataFrame(self.X).set_axis(self.predictor_names, axis=1).reset_index(drop=True)
        for role, name in self.roles.items():
            frame[name] = pd.Series(values[role]).reset_index(drop=True)
        return frame

    @property
    def has_listed_folds(self) -> bool:
        """Whether `cv` lists each row's fold, as `PredefinedSplit` does, and so suits no others."""
        return hasattr(self.cv, "test_fold")

    def splitter_for(self, rows: Array) -> Splitter | None:
        """Give the splitter for some of the rows, each of which keeps any listed fold."""
        if not self.has_listed_folds:
            return self.cv
        from sklearn.model_selection import PredefinedSplit  # slow to import

        return cast(Splitter, PredefinedSplit(cast(PredefinedSplit, self.cv).test_fold[rows]))

    def take(self, rows: Array) -> "Dataset":
        by_row = ("X", "y", "groups", "weights", "truth", "crossed")
        present = {key: getattr(self, key) for key in by_row if getattr(self, key) is not None}
        taken: dict[str, Any] = {key: take_rows(all_, rows) for key, all_ in present.items()}
        return replace(self, **taken, places=self.places and self.places.take(rows), doubt=None)


@dataclass(frozen=True)
class DataSource(Plugin):
    """A data set, as a plugin.

    Parameters
    ----------
    name : str
    load : callable
        From a seed to a `Dataset`.
    description : str
        By default, the docstring of `load`.
    """

    kind = "dataset"

    name: str = field(repr=False)
    load: Callable[[int], Dataset] = field(repr=False)
    description: str = field(default="", repr=False)

    @property
    def summary(self) -> str:
        return first_line(self.description or self.load.__doc__)


def load_dataset(name: str | DataSource, seed: int = 0) -> Dataset:
    """Load a registered data set.

    Parameters
    ----------
    name : str
        One that `toolkit plugins --kind dataset` lists, such as "hail".
    seed : int
        For a simulated one.

    Returns
    -------
    Dataset
    """
    source: DataSource = configure("dataset", name)
    with blame(source.kind, source.name):
        dataset = source.load(seed)
        return replace(
            dataset,
            name=source.name,
            y=np.asarray(dataset.y),
            description=dataset.description or source.description or source.summary,
        )


def take_rows(table: Matrix, rows: Array) -> Matrix:
    """Take rows by position, from an array or a data frame."""
    return table.iloc[rows] if hasattr(table, "iloc") else np.asanyarray(table)[rows]
