"""What a fitted model is, in words, and what it scored on rows that it had not seen."""

from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.fitted.classifier import FittedClassifier
from toolkit.metrics.fitness import FitnessSpec
from toolkit.metrics.objective import listed_scores
from toolkit.model_selection.intervals import Estimate
from toolkit.registry.plugin import name_of
from toolkit.schema.bounds import in_words


def facts(model: FittedModel) -> dict[str, str]:
    kept, data = model.provenance_, model.provenance_.get("data", {})
    labels = list(map(str, model.target_.class_labels))
    require, period = getattr(model, "require", None), kept.get("period")
    threshold, rows = getattr(model, "threshold_", None), kept.get("rows", data.get("rows"))
    cuts = getattr(getattr(model.target_, "definition", None), "cuts", ())
    found = {
        "model": model.model_.spec,
        "kind of target": model.target_.name,
        "target": kept.get("target"),
        "event": kept.get("event"),
        "lead": model.schema_.lead,
        "baseline": model.schema_.baseline and model.schema_.baseline.name,
        "delay": model.schema_.delay,
        "bounds": in_words(model.target_.bounds),
        "labels": ", ".join(labels),
        "cuts": ", ".join(f"{cut:.10g}" for cut in cuts),
        "score": ", ".join(map(_spec, listed_scores(model.fitness))),
        "requirements": require if isinstance(require, str) else " and ".join(require or ()),
        "chance that they hold": None if model.chance_ is None else f"{model.chance_:.0%}",
        "threshold": None if threshold is None else f"{threshold:.6g}",
        "training table": data.get("name"),
        "training rows": rows and f"{rows:,}",
        "training period": period and " to ".join(period),
        "SHA-256 of the data": kept.get("hash"),
        "saved": kept.get("saved"),
        "toolkit version": kept.get("versions", {}).get("skill-toolkit"),
    }
    return {name: str(text) for name, text in found.items() if text}


def _spec(score: FitnessSpec) -> str:
    return score if isinstance(score, str) else getattr(score, "spec", None) or name_of(score)


def expected_scores(model: FittedModel) -> tuple[dict[str, Estimate], str]:
    """Give what it scored on rows that it had not seen, by spec, and where that comes from."""
    if scores := model.provenance_.get("held_out"):
        return {
            n: Estimate(**each) for n, each in scores.items()
        }, "On held-out rows, when it was fitted."
    if not (isinstance(model, FittedClassifier) and model.curve_ and model.curve_.held_out):
        return {}, ""
    points = model.operating_points_
    own = points[points["chosen"]].iloc[0]
    names = [name for name in points if f"{name}_low" in points]
    found = {n: Estimate(*(float(own[n + end]) for end in ("", "_low", "_high"))) for n in names}
    return found, "On its held-out curve. A threshold chosen on that curve flatters them a little."
