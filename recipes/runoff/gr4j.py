"""GR4J, the daily rainfall-runoff model of Perrin, Michel and Andréassian (2003)."""

import math
from collections.abc import Mapping

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from toolkit import Array, Real

SPACE = {
    "X1": Real(10, 5_000, log=True),  # capacity of the production store, mm
    "X2": Real(-20, 10),  # exchange with groundwater, mm a day
    "X3": Real(1, 2_000, log=True),  # capacity of the routing store, mm
    "X4": Real(0.5, 10),  # time base of the unit hydrograph, days
}
TYPICAL = {"X1": 350, "X2": 0, "X3": 90, "X4": 1.7}
"""The paper's medians over its catchments."""


def gr4j(params: Mapping[str, float], rain: ArrayLike, evaporation: ArrayLike) -> Array:
    """Simulate daily flow. The production store starts 30% full, and the routing store 50%.

    Parameters
    ----------
    params : dict
        X1, X2, X3 and X4.
    rain, evaporation : array-like
        Precipitation and potential evaporation, in mm a day.

    Returns
    -------
    ndarray
        Flow, in mm a day.
    """
    x1, x2, x3, x4 = (float(params[name]) for name in SPACE)
    effective = _produce(np.asarray(rain, float) - np.asarray(evaporation, float), x1)
    days = np.arange(math.ceil(2 * x4) + 1) / x4
    first = np.minimum(days, 1) ** 2.5  # the S-curves of the two unit hydrographs
    second = np.where(days < 1, first / 2, 1 - np.maximum(2 - days, 0) ** 2.5 / 2)
    routed = np.convolve(0.9 * effective, np.diff(first))[: len(effective)]
    direct = np.convolve(0.1 * effective, np.diff(second))[: len(effective)]
    return _route(routed, direct, x2, x3)


@njit(nogil=True)
def _produce(net_rain: Array, x1: float) -> Array:
    """Give the water that passes the production store, or percolates from it."""
    effective, store = np.empty(len(net_rain)), 0.3 * x1
    for day, net in enumerate(net_rain):
        level, share = store / x1, math.tanh(abs(net) / x1)
        if net > 0:
            stored = x1 * (1 - level**2) * share / (1 + level * share)
            store, passed = store + stored, net - stored
        else:
            store, passed = store - store * (2 - level) * share / (1 + (1 - level) * share), 0.0
        percolation = _outflow(store, 9 / 4 * x1)
        store -= percolation
        effective[day] = passed + percolation
    return effective


@njit(nogil=True)
def _route(routed: Array, direct: Array, x2: float, x3: float) -> Array:
    """Add the routing store's outflow to the direct flow. Both gain or lose groundwater."""
    flow, store = np.empty(len(routed)), 0.5 * x3
    for day in range(len(routed)):
        level = store / x3
        exchange = x2 * level**3 * math.sqrt(level)
        store = np.maximum(store + routed[day] + exchange, 0.0)
        released = _outflow(store, x3)
        store -= released
        flow[day] = released + np.maximum(direct[day] + exchange, 0.0)
    return flow


@njit(nogil=True)
def _outflow(store: float, scale: float) -> float:
    return store * (1 - 1 / math.sqrt(math.sqrt(1 + (store / scale) ** 4)))
