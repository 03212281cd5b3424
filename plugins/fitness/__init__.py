"""The built-in scores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf

from toolkit import (
    CategoryScore,
    ErrorScore,
    Fitness,
    NeighbourhoodScore,
    ProbabilityScore,
    QuantileScore,
    TableScore,
    hookimpl,
)

from . import categories, costs, efficiencies, errors, fractions, tables

_TITLES = {
    "frc": "proportion correct",
    "csi": "critical success index",
    "hss": "Heidke skill score",
    "ets": "equitable threat score",
    "pss": "Peirce skill score",
    "sedi": "symmetric extremal dependence index",
    "f1": "F1 score",
    "mcc": "Matthews correlation",
    "value": "relative economic value",
    "pod": "probability of detection",
    "far": "false alarm ratio",
    "pofd": "probability of false detection",
    "bias": "frequency bias",
    "gerrity": "Gerrity skill score",
    "kappa": "weighted kappa",
    "cost": "mean cost",
    "se": "root mean square error, RMSE",
    "mae": "mean absolute error",
    "mape": "mean absolute relative error",
    "pinball": "quantile loss",
    "rmse": "root mean square error",
    "nse": "Nash–Sutcliffe efficiency",
    "kge": "Kling–Gupta efficiency",
    "kge2012": "modified Kling–Gupta efficiency",
    "kge_r": "correlation",
    "kge_alpha": "ratio of standard deviations",
    "kge_gamma": "ratio of coefficients of variation",
    "kge_beta": "ratio of means",
    "pbias": "percent bias",
    "crps": "continuous ranked probability score",
    "brier": "Brier score",
    "log_loss": "logarithmic loss",
    "fss": "fractions skill score",
}


@hookimpl
def toolkit_fitness() -> Iterator[Fitness]:
    return map(_titled, _scores())


def _titled(score: Fitness) -> Fitness:
    return replace(score, title=_TITLES[score.name], parts=tuple(map(_titled, score.parts)))


def _scores() -> Iterator[Fitness]:
    yield TableScore("frc", tables.frc, range=(0, 1), for_categories=categories.frc)
    yield TableScore("csi", tables.csi, range=(0, 1), headline=True)
    yield TableScore("hss", tables.hss, range=(-1, 1), headline=True, for_categories=categories.hss)
    yield TableScore("ets", tables.ets, range=(-1 / 3, 1))
    yield TableScore("pss", tables.pss, range=(-1, 1), for_categories=categories.pss)
    yield TableScore("sedi", tables.sedi, range=(-1, 1))
    yield TableScore("f1", tables.f1, range=(0, 1))
    yield TableScore("mcc", tables.mcc, range=(-1, 1), for_categories=categories.mcc)
    yield TableScore("value", tables.value, range=(-inf, 1), needs_input=True)
    yield TableScore("pod", tables.pod, range=(0, 1), headline=True)
    yield TableScore("far", tables.far, range=(0, 1), greater_is_better=False, headline=True)
    yield TableScore("pofd", tables.pofd, range=(0, 1), greater_is_better=False)
    yield TableScore("bias", tables.bias, range=(0, inf), ideal=1, headline=True)
    yield CategoryScore("gerrity", categories.gerrity, range=(-1, 1), ordered=True, headline=True)
    yield CategoryScore("kappa", categories.kappa, range=(-1, 1), ordered=True)
    yield costs.CostScore("cost", costs.cost, greater_is_better=False, needs_input=True)
    yield ErrorScore("se", errors.se, range=(0, inf), squared=True, headline=True)
    yield ErrorScore("mae", errors.mae, range=(0, inf), loss="absolute", headline=True)
    yield ErrorScore("mape", errors.mape, range=(0, inf), loss="relative")
    yield ErrorScore("pinball", errors.pinball, range=(0, inf), loss="quantile", needs_input=True)
    yield ErrorScore("rmse", errors.se, range=(0, inf), squared=True, needs_input=True)
    yield from _efficiencies()
    yield QuantileScore("crps", errors.crps, range=(0, inf), headline=True)
    yield ProbabilityScore("brier", errors.brier, range=(0, 1), squared=True, headline=True)
    yield ProbabilityScore("log_loss", errors.log_loss, range=(0, inf), headline=True)
    yield NeighbourhoodScore("fss", fractions.fss, range=(0, 1))


def _efficiencies() -> Iterator[Fitness]:
    efficiency = partial(ErrorScore, range=(-inf, 1), greater_is_better=True)
    part = partial(ErrorScore, range=(0, inf), ideal=1, needs_input=True)
    r = efficiency("kge_r", efficiencies.correlation, range=(-1, 1), needs_input=True)
    alpha = part("kge_alpha", efficiencies.deviation_ratio)
    gamma = part("kge_gamma", efficiencies.variation_ratio, range=(-inf, inf))
    beta = part("kge_beta", efficiencies.mean_ratio, range=(-inf, inf))
    yield efficiency("nse", efficiencies.nse, loss="squared")
    yield efficiency("kge", efficiencies.kge, parts=(r, alpha, beta))
    yield efficiency("kge2012", efficiencies.kge2012, parts=(r, gamma, beta), needs_input=True)
    yield from (r, alpha, gamma, beta)
    yield ErrorScore("pbias", efficiencies.pbias, ideal=0)
