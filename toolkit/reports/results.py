"""What every result shares: it holds numbers, and makes its report when that is first asked for."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cloudpickle

from toolkit.core.fitness.resampling import Estimate
from toolkit.reports.report import Chart, Report, Sheet

# pandas, Matplotlib and the renderers are imported on use, as `optimize` needs none of them.
if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """The base of every result. It prints as a report, shows in a notebook, and can be pickled.

    Attributes
    ----------
    notes : sequence of str
        What was decided while reading the input.
    conclusions : sequence of str
        What was found, as sentences.
    results : dict
        What `--json` prints.
    tables : dict of DataFrame
        Each CSV file of the command's run folder, by name.
    figures : dict of matplotlib.figure.Figure
    report : Report
        All of these, as a command publishes them.
    """

    notes: Sequence[str] = ()

    def _render(self) -> Report:
        raise NotImplementedError

    @cached_property
    def report(self) -> Report:
        return self._render()

    @property
    def conclusions(self) -> list[str]:
        return list(self.report.conclusions)

    @property
    def results(self) -> dict[str, Any]:
        return self.report.results

    @cached_property
    def tables(self) -> "dict[str, DataFrame]":
        from toolkit.reports.files import sheet_frame

        sheets = [part for part in self.report.parts if isinstance(part, Sheet)]
        return {sheet.name: sheet_frame(sheet) for sheet in sheets} | dict(self.report.listings)

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        from toolkit.reports.figures import drawn

        return {part.name: drawn(part) for part in self.report.parts if isinstance(part, Chart)}

    def __repr__(self) -> str:
        from toolkit.reports.terminal import plain

        return plain(self.report, self.notes)

    def _repr_html_(self) -> str:
        from toolkit.reports.files import fragment

        return fragment(self.report, self.notes)

    def __getstate__(self) -> bytes:
        """Leave out what was rendered. A score or a parameter's option may be a lambda."""
        numbers = {field.name: getattr(self, field.name) for field in fields(self)}
        return bytes(cloudpickle.dumps(numbers))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def estimates_frame(nested: object, *levels: str) -> "DataFrame":
    """Tabulate mappings of mappings that end in estimates, with a level of the index for each."""
    import pandas as pd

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
