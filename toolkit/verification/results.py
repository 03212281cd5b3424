"""What `verify` returns, and `fit` and `compare` build on."""

from dataclasses import dataclass

import pandas as pd

from toolkit.reports.findings import Findings, estimates_frame
from toolkit.verification.assessment import Assessment


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Findings):
    """What `verify` found. The first four frames have the columns value, low and high.

    Attributes
    ----------
    scores : DataFrame
        Indexed by score.
    by : DataFrame
        Indexed by stratum and score, and empty without `by`.
    baselines : DataFrame
        Indexed by baseline and score.
    differences : DataFrame
        The forecast less each baseline, indexed by baseline and score.
    no_skill : DataFrame
        Indexed by score, with a column for climatology and, for classes, one for chance.
    """

    scores: pd.DataFrame
    by: pd.DataFrame
    baselines: pd.DataFrame
    differences: pd.DataFrame
    no_skill: pd.DataFrame


def frames(found: Assessment) -> dict[str, pd.DataFrame]:
    """Give the fields of `Verification` that hold scores."""
    by = {name: each.scores[found.forecast.name] for name, each in found.strata.items()}
    no_skill = pd.DataFrame({each.forecast.name: each.scores for each in found.references})
    return {
        "scores": estimates_frame(found.scores, "score"),
        "by": estimates_frame(by, "stratum", "score"),
        "baselines": estimates_frame(found.baseline_scores, "baseline", "score"),
        "differences": estimates_frame(found.differences, "baseline", "score"),
        "no_skill": no_skill.rename_axis("score"),
    }
