"""A report as the library returns it: data frames and figures, which also display as a page."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.core.fitness.resampling import Estimate
from toolkit.reports import files as publishing
from toolkit.reports import terminal
from toolkit.reports.files import sheet_frame
from toolkit.reports.report import Chart, Report, Sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        from toolkit.reports.figures import drawn

        return {part.name: drawn(part) for part in self.report.parts if isinstance(part, Chart)}

    def __repr__(self) -> str:
        return terminal.plain(self.report, self.notes)

    def _repr_html_(self) -> str:
        return publishing.fragment(self.report, self.notes)


def estimates_frame(nested: object, *levels: str) -> pd.DataFrame:
    """Tabulate mappings of mappings that end in estimates, with a level of the index for each."""
    pairs = list(_leaves(nested))
    index = pd.MultiIndex.from_tuples([keys for keys, _ in pairs], names=levels)
    return pd.DataFrame(
        [vars(estimate) for _, estimate in pairs],
        index=index if len(levels) > 1 else index.get_level_values(0),
        columns=["value", "low", "high"],
        dtype=float,
    )


def _leaves(node: object, *keys: Hashable) -> Iterable[tuple[tuple[Hashable, ...], Estimate]]:
    if isinstance(node, Estimate):
        yield keys, node
    elif isinstance(node, Mapping):
        for key, child in node.items():
            yield from _leaves(child, *keys, key)
