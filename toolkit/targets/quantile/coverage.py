"""Whether prediction intervals are as wide as they should be."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf

import numpy as np

from toolkit.arrays import Array
from toolkit.metrics.layouts import AtLevels, Layout, Members
from toolkit.metrics.losses import Pinball
from toolkit.model_selection.intervals import Bootstrap, Estimate, Resampled

_NOTICEABLE = 0.02
_FEWEST_LEVELS_FOR_TIES = 9


def by_row(
    observed: Array, quantiles: Array, levels: Sequence[float]
) -> Iterator[tuple[str, Array, tuple[float, float]]]:
    """The name of each score that is a mean over the rows, its value in each, and its range."""
    at = dict(zip(levels, quantiles.T, strict=True))
    for name, (low, high) in _intervals(levels).items():
        yield f"coverage_{name}", 1.0 * ((at[low] <= observed) & (observed <= at[high])), (0, 1)
        yield f"width_{name}", at[high] - at[low], (0, inf)
    losses = Pinball(np.array(levels)).rows(quantiles, observed[:, np.newaxis])[0]
    for level, loss in zip(levels, losses.T, strict=True):
        yield f"pinball:q={level:g}", loss, (0, inf)
    if len(levels) > 1:
        yield f"mean_pinball_of_{len(levels)}", losses.mean(axis=1), (0, inf)


def _intervals(levels: Sequence[float]) -> dict[str, tuple[float, float]]:
    """The central ones, by their percentage. Failing those, the widest."""
    pairs = [(low, round(1 - low, 9)) for low in reversed(levels) if low < 0.5]
    central = {f"{100 * (high - low):g}": (low, high) for low, high in pairs if high in levels}
    if central or len(levels) < 2:
        return central
    return {f"{100 * levels[0]:g}_to_{100 * levels[-1]:g}": (levels[0], levels[-1])}


def rank_histogram(
    bootstrap: Bootstrap, layout: Layout, columns: Array, observed: Array
) -> tuple[Array, list[Estimate]]:
    """The bins' edges, and the share of the observations in each."""
    edges = layout.rank_edges(columns)
    shares, ones = layout.rank_shares(columns, observed, edges), np.ones((len(observed), 1))
    found = bootstrap.statistics(lambda total: total(shares) / total(ones), (0, 1))
    return edges, [each.estimate() for each in found]


def tails(bootstrap: Bootstrap, layout: Layout, columns: Array, y: Array) -> dict[str, Resampled]:
    """How much more often than it should the observation falls in each end bin of the histogram."""
    is_coarse = isinstance(layout, AtLevels) and len(layout.levels) < _FEWEST_LEVELS_FOR_TIES
    if is_coarse and (columns == y[:, np.newaxis]).any(axis=1).mean() > _NOTICEABLE:
        return {}  # a few quantiles do not say how likely the tied value was
    edges = layout.rank_edges(columns)
    excess = layout.rank_shares(columns, y, edges) - np.diff(edges)
    return {
        "excess_below": bootstrap.mean(excess[:, 0], (-1, 1)),
        "excess_above": bootstrap.mean(excess[:, -1], (-1, 1)),
    }


def remarks(scores: Mapping[str, Estimate], layout: Layout, columns: Array) -> list[str]:
    covered = [name for name in ("coverage_80", *scores) if name in scores and "coverage_" in name]
    said = []
    if covered:
        name = covered[0].removeprefix("coverage_")
        said.append(
            f"Its {name.replace('_to_', '% to ')}% interval holds {scores[covered[0]].value:.0%} "
            f"of the observations, ends included, and is {scores[f'width_{name}'].value:.3g} wide."
        )
    edges = layout.rank_edges(columns)
    ends = {"below": (edges[1], edges[1]), "above": (edges[-2], 1 - edges[-2])}
    for side, (level, due) in ends.items():
        excess = scores.get(f"excess_{side}")
        if excess and excess.sign and abs(excess.value) > _NOTICEABLE:
            end = "every member" if isinstance(layout, Members) else f"its {level:g} quantile"
            said.append(
                f"Too {'many' if excess.sign > 0 else 'few'} observations fall {side} {end}: "
                f"{due + excess.value:z.1%}, where {due:.1%} should."
            )
    return said
