"""The fitting of formulas' constants to a training sample, by the compiled kernel."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from toolkit import Array

from ...kernels import formulas as kernel
from .factors import Factor, Grammar, Term
from .sample import TrainingSample

_PENALTY = 0.01
_LEAST_GAPS = 10
_EXACT = 1e-5  # of the target's variance: closer than round constants can come
# In log-likelihood: what a part of a formula must gain to be worth having.
_FACTOR_COST, _RAMP_COST, _PRODUCT_COST = 0.5, 1.0, 1.0
_LEVEL_COST = 0.05  # so that of a set of levels and its complement, the shorter is written


class Tuned(NamedTuple):
    terms: list[Term]
    weights: Array
    """The intercept, then one for each term."""
    loss: float


class Tuner:
    """For formulas that are made of `factors`, whatever their constants."""

    def __init__(self, grammar: Grammar, sample: TrainingSample, factors: Iterable[Factor]) -> None:
        self.grammar, self.sample = grammar, sample
        sources = dict.fromkeys(factor.source for factor in factors)
        self._places = {source: place for place, source in enumerate(sources)}
        values = np.array([grammar.read(source, sample.X) for source in sources])
        values = values.reshape(len(sources), len(sample.y))
        gaps = ~np.isfinite(values)
        for row, is_gap in zip(values, gaps, strict=True):
            if is_gap.any():
                row[is_gap] = 0.0 if is_gap.all() else np.median(row[~is_gap])
        self._medians = np.median(values, axis=1)
        self._spreads = dict(zip(sources, (2 * values.std(axis=1)).tolist(), strict=True))
        has_gaps = gaps.sum(axis=1) >= _LEAST_GAPS  # fewer are too few to fit a value for
        self._table = kernel.Table(
            sources=values,
            gaps=(gaps & has_gaps[:, np.newaxis]).astype(np.float32),
            has_gaps=has_gaps,
            ranges=np.column_stack([values.min(axis=1), values.max(axis=1)]),
            y=sample.y.astype(np.float32),
            weights=sample.weights.astype(np.float32),
            guess=sample.guess.astype(np.float32),
            logistic=sample.logistic,
            penalty=_PENALTY,
        )

    def tune(self, formulas: Sequence[list[Term]], steps: int, move: bool = True) -> list[Tuned]:
        """Fit the weights, and with `move` also ramps' ends and what stands for a missing value."""
        starts, layout, constants, limits = [(0, 0)], [], [], []
        for terms in formulas:
            limits.append((-np.inf, np.inf))
            for number, term in enumerate(terms, 1):
                limits.append(self.grammar.limits(term))
                for source, *numbers in term:
                    layout.append((self._places[source], number, source.primitive == "ramp"))
                    constants.append(numbers)
            starts.append((len(layout), len(limits)))
        batch = kernel.Batch(
            starts=np.array(starts),
            layout=np.array(layout, dtype=int).reshape(-1, 3),
            constants=np.array(constants, dtype=float).reshape(-1, 3),
            weights=np.zeros(len(limits)),
            limits=np.clip(np.reshape(limits, (-1, 2)), -1e6, 1e6),
        )
        losses = self._deviance(kernel.tune(self._table, batch, steps, move), batch).tolist()
        moved, tuned = iter(batch.constants.tolist()), []
        for terms, (_, start), loss in zip(formulas, starts, losses, strict=False):
            terms = [tuple(Factor(each.source, *next(moved)) for each in term) for term in terms]
            weights = batch.weights[start : start + len(terms) + 1]
            tuned.append(Tuned(terms, weights, loss + self._complexity(terms)))
        return tuned

    def _deviance(self, losses: Array, batch: kernel.Batch) -> Array:
        """Convert losses to minus the log-likelihood, the scale of the complexity penalty."""
        losses = np.where(np.isfinite(losses), losses, 1e30)  # one NaN would corrupt a front
        if self.sample.logistic:
            return losses
        # Near an exact fit the penalty is all that is left, and a term said twice would halve it.
        firsts = batch.starts[:-1, 1]
        squares = np.add.reduceat(batch.weights**2, firsts) - batch.weights[firsts] ** 2
        errors = np.fmax(losses - _PENALTY * squares / 2, 0) / self.sample.weights.sum()
        return np.asarray(len(self.sample.y) / 2 * np.log(errors + _EXACT))

    def gap(self, factor: Factor) -> float:
        """Give the factor's value for a missing input: as tuned, or else as at the median."""
        place = self._places[factor.source]
        if self._table.has_gaps[place]:
            return factor.gap
        return float(self._medians[place] - factor.low) / (factor.high - factor.low)

    def _complexity(self, terms: list[Term]) -> float:
        """Penalise complexity. A narrow ramp costs more, as it has more places to fit noise."""
        cost = 0.0
        for term in terms:
            cost += _FACTOR_COST * len(term) + _PRODUCT_COST * (len(term) - 1)
            for source, low, high, _ in term:
                cost += _LEVEL_COST * (len(source.places) - 1)
                if source.primitive == "ramp":
                    places = max(self._spreads[source] / abs(high - low), 1)
                    cost += _RAMP_COST + math.log(places)
        return cost
