"""The scales on which the centre of a distribution is forecast."""

import numpy as np
from scipy.special import ndtr, ndtri

from toolkit import Array

_KNOTS = 201
_NEARLY_NORMAL = 0.985  # the correlation of a target with its normal scores


def views_of(y: Array) -> list[Array]:
    """Each is two rows: targets, and what they become. The first changes nothing.

    A skewed or long-tailed target is also seen as normal scores, where least squares works well.
    """
    ordered = np.sort(y)
    places = (ndtr(np.linspace(-3.3, 3.3, _KNOTS)) * len(y)).astype(int)
    values = np.unique(np.concatenate([ordered[[0, -1]], ordered[places]]))
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    plain, normal = np.empty((2, 0)), np.array([values, ndtri(ranks / len(y))])
    if len(values) < 3 or np.corrcoef(y, seen(normal, y))[0, 1] > _NEARLY_NORMAL:
        return [plain]
    return [plain, normal]


def seen(view: Array, y: Array) -> Array:
    return np.asarray(np.interp(y, *view)) if view.size else y


def unseen(view: Array, values: Array) -> Array:
    return np.asarray(np.interp(values, *view[::-1])) if view.size else values
