"""Each of the paper's conclusions, tested on the validation MAE by a rule fixed in advance.

"Mostly" means in more than half of the cases. "No difference" means that at most a tenth of the
paired 95% intervals exclude zero: chance alone gives a twentieth.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from toolkit.experiment import Estimate

from . import paper
from .method import OLS
from .study import Study

_SIGNIFICANT_SHARE = 0.1


@dataclass(frozen=True)
class Finding:
    claim: str
    held: bool | None
    """None where this run cannot test the claim."""
    evidence: str

    def __str__(self) -> str:
        verdict = {True: "Held", False: "Did not hold", None: "Not tested"}[self.held]
        return f"{verdict}: {self.claim}. {self.evidence}."


def findings(study: Study) -> list[Finding]:
    against_ols = [study.mae_difference(cell, "w1", OLS) for cell in study.cells]
    against_mean = [
        study.mae_difference(cell, weighting, "w1")
        for cell in study.cells
        for weighting in paper.DISCUSSED[1:]
    ]
    return [
        _mostly_lower("aggregation mostly beats OLS", "W1's MAE", against_ols),
        _mostly_lower("weighting beats the plain mean", "The MAE of W2-W4 or GA1", against_mean),
        _alike("the weightings do not differ significantly", study, paper.DISCUSSED),
        _ga_is_best(study),
        _alike("GA1 to GA4 are alike", study, paper.GAS),
        _trees_are_worst(study),
    ]


def _mostly_lower(claim: str, subject: str, differences: list[Estimate]) -> Finding:
    lower, signs = sum(d.value < 0 for d in differences), [d.sign for d in differences]
    evidence = (
        f"{subject} is lower in {lower} of {len(differences)} cases: clearly lower in "
        f"{signs.count(-1)}, and clearly higher in {signs.count(1)}"
    )
    return Finding(claim, lower > len(differences) / 2, evidence)


def _alike(claim: str, study: Study, weightings: Iterable[str]) -> Finding:
    if study.repeats < 2:
        return Finding(claim, None, "It takes at least two splits")
    pairs = list(combinations(weightings, 2))
    clear = [study.mae_difference(cell, *pair).sign != 0 for cell in study.cells for pair in pairs]
    means = np.array([[study.mean("mae", cell, w) for w in weightings] for cell in study.cells])
    spread = np.median(np.ptp(means, axis=1) / np.where(means.all(axis=1), means.min(axis=1), 1))
    evidence = (
        f"{sum(clear)} of {len(clear)} pairs differ clearly, and the median gap from best to "
        f"worst is {spread:.1%}"
    )
    return Finding(claim, bool(np.mean(clear) <= _SIGNIFICANT_SHARE), evidence)


def _ga_is_best(study: Study) -> Finding:
    best = [min(paper.DISCUSSED, key=lambda w: study.mean("mae", cell, w)) for cell in study.cells]
    evidence = (
        f"GA1 has the lowest MAE of W1-W4 and GA1 in {best.count('ga1')} of {len(best)} cases"
    )
    return Finding("the GA is mostly best", best.count("ga1") > len(best) / 2, evidence)


def _trees_are_worst(study: Study) -> Finding:
    claim = "trees are the worst members"
    trees = [model for model in study.models if model.partition(":")[0] == "bagged-trees"]
    if not trees or len(trees) == len(study.models):
        return Finding(claim, None, "It takes bagged-trees and another kind of member")
    worst = sum(
        max(study.models, key=lambda model: study.mean("mae", (name, model), "w1")) in trees
        for name in study.names
    )
    evidence = f"Under W1 they have the highest MAE on {worst} of {len(study.names)} data sets"
    return Finding(claim, worst > len(study.names) / 2, evidence)
