"""What the library returns: data frames and figures, which also display as a report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.model_selection.intervals import Estimate
from toolkit.reports import publishing, terminal
from toolkit.reports.report import Chart, Report, Sheet
from toolkit.reports.spreadsheet import sheet_frame
from toolkit.verification.assessment import Assessment

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def estimates_frame(nested: Mapping[Any, Any], *levels: str | None) -> pd.DataFrame:
    """Mappings of mappings that end in estimates, with a level of the index for each."""
    pairs = list(_leaves(nested))
    index = pd.MultiIndex.from_tuples([keys for keys, _ in pairs], names=levels)
    return pd.DataFrame(
        [vars(estimate) for _, estimate in pairs],
        index=index if len(levels) > 1 else index.get_level_values(0),
        columns=["value", "low", "high"],
        dtype=float,
    )


def _leaves(node: Any, *keys: Any) -> Iterable[tuple[tuple[Any, ...], Estimate]]:
    if isinstance(node, Estimate):
        yield keys, node
        return
    for key, child in node.items():
        yield from _leaves(child, *keys, key)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A report, and its parts as objects."""

    notes: Sequence[str]
    """What was decided while reading the table."""
    report: Report

    @property
    def conclusions(self) -> Sequence[str]:
        return self.report.conclusions

    @property
    def results(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.report.results

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each CSV file of the command's run folder, by name."""
        sheets = [part for part in self.report.parts if isinstance(part, Sheet)]
        return {sheet.name: sheet_frame(sheet) for sheet in sheets} | dict(self.report.listings)

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        from toolkit.reports.figures import drawn  # Matplotlib takes a while to import

        return {part.name: drawn(part) for part in self.report.parts if isinstance(part, Chart)}

    def __repr__(self) -> str:
        return terminal.plain(self.report, self.notes)

    def _repr_html_(self) -> str:
        return publishing.fragment(self.report, self.notes)


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Findings):
    """What `verify` found. The first four frames have the columns value, low and high."""

    scores: pd.DataFrame
    """Indexed by score."""
    by: pd.DataFrame
    """Indexed by stratum and score, and empty without `by`."""
    baselines: pd.DataFrame
    """Indexed by baseline and score."""
    differences: pd.DataFrame
    """The forecast less each baseline, indexed by baseline and score."""
    no_skill: pd.DataFrame
    """Indexed by score, with a column for climatology and, but for numbers, one for chance."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Verification):
    """What `compare` found. `scores`, `by` and `differences` are indexed by method first."""

    ranking: pd.DataFrame
    """The fitness by method, best first."""


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Verification):
    """What `fit` made, and how it did on held-out rows."""

    model: Any

    @property
    def held_out(self) -> pd.DataFrame:
        """Each row's prediction by a model that never saw it."""
        return self.report.listings["held_out"]


def frames(found: Assessment) -> dict[str, pd.DataFrame]:
    """The fields of `Verification` that hold scores."""
    by = {name: each.scores[found.forecast.name] for name, each in found.strata.items()}
    no_skill = pd.DataFrame({each.habit.name: each.scores for each in found.references})
    return {
        "scores": estimates_frame(found.scores, "score"),
        "by": estimates_frame(by, "stratum", "score"),
        "baselines": estimates_frame(found.baseline_scores, "baseline", "score"),
        "differences": estimates_frame(found.differences, "baseline", "score"),
        "no_skill": no_skill.rename_axis("score"),
    }
