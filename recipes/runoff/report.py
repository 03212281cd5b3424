"""Each calibration's held-out scores, and whether calibrating for a score paid."""

from collections import Counter
from collections.abc import Mapping

from toolkit import State
from toolkit import experiment as ex

from .method import SCORES


def report(rivers: Mapping[str, State]) -> ex.Report:
    scores: dict[tuple[str, str], dict[str, object]] = {}
    leads: dict[str, dict[str, ex.Estimate]] = {judge: {} for judge in SCORES}
    for river, found in rivers.items():
        for each in found["scores"]:
            judge, aim = each["judge"], each["for"]
            row = scores.setdefault((river, aim), {"river": river, "calibrated for": aim})
            row[judge] = ex.Estimate(**each["score"])
            if aim != judge:
                name = f"{river}: {judge}, against {aim}"
                leads[judge][name] = ex.Estimate(**each["lead"])

    every_lead = {name: lead for each in leads.values() for name, lead in each.items()}
    gains = [{"comparison": name, "gain": lead} for name, lead in every_lead.items()]
    parameters = [
        {"river": river, "calibrated for": aim, "in-sample": found["in_sample"][aim], **params}
        for river, found in rivers.items()
        for aim, params in found["params"].items()
    ]
    protocol = [
        {"river": river, "flood from": found["flood"]}
        | {key: found["periods"][key] for key in ("calibrated on", "tested on")}
        for river, found in rivers.items()
    ]
    note = "Intervals are 95%, from paired resampling of blocks of time: years, if there are ten."
    title = "The held-out gain in a score from calibrating for it, against for another"
    parts: list[ex.Sheet | ex.Chart] = [
        ex.Sheet("rivers", "Rivers", protocol),
        ex.Sheet("held_out", "Scores on held-out years", list(scores.values()), note),
        ex.Sheet("gains", title, gains, shown=False),
        ex.interval_chart(title, "Gain in the score", every_lead),
        ex.Sheet("parameters", "Parameters", parameters),
    ]
    conclusions = [_verdict(judge, list(each.values())) for judge, each in leads.items()]
    results = {"rivers": protocol, "held_out": list(scores.values()), "gains": gains}
    results["parameters"] = parameters
    return ex.Report("GR4J, calibrated for three scores", parts, conclusions, results)


def _verdict(judge: str, leads: list[ex.Estimate]) -> str:
    signs, mean = Counter(lead.sign for lead in leads), sum(e.value for e in leads) / len(leads)
    return (
        f"On held-out {judge.upper()}, calibrating for it paid in {signs[1]} of {len(leads)} "
        f"comparisons, lost in {signs[-1]}, and made no clear difference in {signs[0]}. The mean "
        f"gain is {ex.cell_text(mean)}."
    )
