"""The few plain sentences that open a report, for a reader who is no statistician."""

import math

from toolkit.model_selection.intervals import Estimate
from toolkit.reports.report import Section, cell_text
from toolkit.text import counted
from toolkit.verification.assessment import Assessment
from toolkit.verification.scoring import advantage

_VERDICTS = {
    1: "{subject} is clearly better.",
    0: "The difference could be chance.",
    -1: "{subject} is clearly worse.",
}


def summary(found: Assessment, subject: str, cases_are: str = "") -> Section:
    """Say what was forecast, how well, against what, and what went wrong most.

    `cases_are` qualifies the cases that were scored, as in "that it was not trained on".
    """
    board, cases, fitness = found.board, found.board.cases, found.board.fitness
    ahead = f", {cases.schema.lead} ahead" if cases.schema.lead else ""
    tested = f"{counted(board.rows(), 'case')} {cases_are}".strip()
    better = "higher" if fitness.greater_is_better else "lower"
    scale = f"{better} is better" if fitness.ideal is None else f"{fitness.ideal:g} is ideal"
    score = found.scores[found.spec]
    plausible = "" if math.isnan(score.low) else ", and plausibly from {} to {}"
    said = [
        f"{subject} forecasts {cases.target.subject(cases.column.name)}{ahead}.",
        f"On {tested}, its {fitness.spelled_out} is {cell_text(score.value)}"
        f"{plausible.format(cell_text(score.low), cell_text(score.high))}, where {scale}.",
    ]
    if found.forecast.is_fitted:
        said.append("Its threshold was chosen on those same cases, so that is optimistic.")
    rivals = {
        f"The baseline {name!r}": (scores[found.spec].value, found.differences[name][found.spec])
        for name, scores in found.baseline_scores.items()
    }
    hardest = found.hardest_reference
    rivals[f"With no skill, {hardest.forecast.phrase}"] = (
        hardest.scores[found.spec],
        hardest.difference,
    )
    for rival, (value, difference) in rivals.items():
        said.append(f"{rival} scores {cell_text(value)}. {_verdict(found, subject, difference)}")
    said.append(cases.target.commonest_error(*board.tabulated(found.forecast)))
    return Section(summary=[sentence.strip() for sentence in said if sentence])


def _verdict(found: Assessment, subject: str, difference: Estimate) -> str:
    if math.isnan(difference.low):
        return "There are too few independent cases to tell the two apart."
    if found.board.fitness.ideal is not None:
        return ""
    return _VERDICTS[advantage(found.board.fitness, difference)].format(subject=subject)
