"""What a model can be trained on row by row. A loss owns its link and its slopes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from toolkit.core.arrays import Array, Value


class Loss:
    """A function of each row's output and target, whose mean a model can minimise."""

    logistic: ClassVar[bool] = False
    """Whether outputs are log-odds. Compiled code and stored states know the link by this."""

    def link(self, mean: Value) -> Value:
        """The output that stands for a mean of the target."""
        return mean

    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its slope in the output."""
        raise NotImplementedError

    def shares(self, y: Array) -> Array:
        """How much each row counts, before its case weight."""
        return np.ones(len(y))


@dataclass(frozen=True)
class CrossEntropy(Loss):
    logistic = True

    def link(self, mean: Value) -> Value:
        return logit(mean)

    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        small = np.exp(-np.abs(outputs))
        losses = np.log(1 + small) + np.maximum(outputs, 0) - y * outputs
        return losses, np.where(outputs > 0, 1, small) / (1 + small) - y


@dataclass(frozen=True)
class Squared(Loss):
    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        residuals = outputs - y
        return residuals**2 / 2, residuals


@dataclass(frozen=True)
class Pinball(Loss):
    """The quantile loss. At the median it is half the absolute error.

    Parameters
    ----------
    level : float or array
        One level, or one for each value.
    relative : bool
        Whether an error counts as a fraction of the target. A target of zero is then ignored.
    """

    level: Value = 0.5
    relative: bool = False

    def rows(self, outputs: Array, y: Array) -> tuple[Array, Array]:
        slopes = (outputs > y) - self.level
        return slopes * (outputs - y), slopes

    def shares(self, y: Array) -> Array:
        if not self.relative:
            return super().shares(y)
        return np.asarray(1 / np.where(y != 0, np.abs(y), np.inf))


def unlinked(outputs: Array, logistic: bool) -> Array:
    """Turn a model's outputs into the means that they stand for.

    Parameters
    ----------
    outputs : array
    logistic : bool
        Whether they are log-odds.

    Returns
    -------
    array
    """
    return np.asarray(expit(outputs) if logistic else outputs)
