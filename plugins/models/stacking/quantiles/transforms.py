"""The scales on which the mean is forecast: the target's own, and its normal scores.

A transform is two rows of knots: targets, and what they become. Without knots it is the identity.
"""

import numpy as np

from toolkit import Array

from ...smooth import normal_scores

_KNOTS = 201
_NEARLY_NORMAL = 0.985  # the correlation of a target with its normal scores


def transforms_for(y: Array) -> list[Array]:
    """List the identity and, for a skewed or long-tailed target, its normal scores."""
    identity, normal = np.empty((2, 0)), normal_scores(y, _KNOTS, reach=3.3)
    if normal.shape[1] < 3 or np.corrcoef(y, transformed(normal, y))[0, 1] > _NEARLY_NORMAL:
        return [identity]
    return [identity, normal]


def transformed(knots: Array, y: Array) -> Array:
    return np.asarray(np.interp(y, *knots)) if knots.size else y


def back_transformed(knots: Array, values: Array) -> Array:
    return np.asarray(np.interp(values, *knots[::-1])) if knots.size else values
