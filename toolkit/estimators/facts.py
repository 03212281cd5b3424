"""What a fitted model is, in words. A model from an earlier version holds fewer of these."""

from typing import Any

from toolkit.metrics.objective import listed_scores
from toolkit.registry.plugin import name_of


def facts(model: Any) -> dict[str, str]:
    kept, data = model.provenance_, model.provenance_.get("data", {})
    labels = list(map(str, model.order_.tolist())) if hasattr(model, "order_") else []
    require, period = getattr(model, "require", None), kept.get("period")
    threshold, rows = getattr(model, "threshold_", None), kept.get("rows", data.get("rows"))
    found = {
        "model": model.model_.spec,
        "kind of target": model.target_.name,
        "target": kept.get("target"),
        "event": kept.get("event"),
        "lead": (kept.get("reading", {}).get("ahead") or {}).get("lead"),
        "labels": ", ".join(labels),
        "cuts": ", ".join(f"{cut:.10g}" for cut in data.get("cuts", ())),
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


def _spec(score: Any) -> str:
    return score if isinstance(score, str) else getattr(score, "spec", None) or name_of(score)
