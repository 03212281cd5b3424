"""Each function turns a saved model of one format version into the next. None may ever change."""

import math
import re
from itertools import product
from typing import Any

from toolkit.data.schema import CUSTOMARY

Document = dict[str, Any]


def tag_encoders_and_decision(document: Document) -> Document:
    """Version 1 told encoders apart by their keys, and knew no decision but a threshold."""
    fitted = document["fitted"]
    for column in fitted["encoding_"]:
        if column.pop("raw", False):
            column["kind"] = "raw"
        else:
            column["kind"] = "category" if "levels" in column else "number"
    if "threshold_" in fitted:
        fitted["decision_"] = {"kind": "threshold", "value": fitted.pop("threshold_")}
        document["parameters"]["confidence"] = None  # requirements were met on the fitted rows
        fitted["target_"] = {"kind": "event"}
        document["order_"], event = document.pop("classes_"), fitted.pop("event_")
        document["order_"]["values"].sort(key=lambda label: label == event)
    else:
        fitted["decision_"] = {"kind": "as is"}
        fitted["target_"] = {"kind": "number"}
    document["model"]["layout"] = 0
    fitted["chance_"] = fitted["curve_"] = None
    return document | {"front": []}


def gather_schema(document: Document) -> Document:
    """Version 2 kept how a table was read in its encoders and in `provenance`."""
    fitted, kept = document["fitted"], document["provenance"]
    reading, selection = kept.pop("reading", None) or {}, kept.pop("selection", {})
    encoding, ahead = fitted["encoding_"], reading.get("ahead") or {}
    columns = {encoder["name"]: _column(encoder, reading) for encoder in encoding}
    _add_lags(columns, encoding, reading)
    target = _target(document, selection)
    of_target = {"type": "category" if "definition" in target else "number"}
    roles = {key: selection.get(key) for key in ("weights", "groups", "time", "station")}
    for role, name in {
        **roles,
        "station": ahead.get("station"),
        "target": kept.get("target"),
    }.items():
        if name and not (role == "time" and ahead):
            column = columns.setdefault(
                name, {"name": name, "roles": []} | (of_target if role == "target" else {})
            )
            column["roles"].append(role)
            if role == "station":
                column["type"] = "category"
    if time := ahead.get("time"):
        name = time.get("date") or "-".join(time.values())
        described = _time(name, {} if "date" in time else time, ahead["date_order"])
        columns.setdefault(name, described | {"roles": []})["roles"].append("time")
    read_as = [f"{word}={number!r}" for word, number in reading.get("read_as", {}).items()]
    options = {"missing": reading.get("missing", []), "read_as": read_as}
    options["not_missing"] = reading.get("never_coded", [])
    has_ranges = any(math.isfinite(encoder.get("low", math.inf)) for encoder in encoding)
    fitted["schema_"] = {
        "columns": list(columns.values()),
        "options": reading.get("saved_as", {}) | options,
        "lead": ahead.get("lead"),
        "step": ahead.get("step", 0.0),
        "shuffled": selection.get("shuffle", False),
        "skips_empty_rows": bool(reading) or has_ranges,
    }
    kept.setdefault(
        "columns", {encoder["name"]: p for encoder in encoding if (p := _profile(encoder))}
    )
    _gather_ensemble(encoding, columns)
    fitted["encoding_"] = [_encoder(encoder) for encoder in encoding if encoder["kind"] != "member"]
    document["target"] = {"name": fitted["target_"]["kind"], "origin": "skill-toolkit"}
    fitted["target_"] = target
    fitted["decision_"] = _decision(fitted["decision_"])
    for point in document["front"]:
        point["decision"] = _decision(point["decision"])
    return document


def _column(encoder: Document, reading: Document) -> Document:
    name, kind = encoder["name"], encoder["kind"]
    if kind == "calendar":
        parts, order = reading.get("spelled", {}).get(name, {}), reading.get("date_orders", {})
        return _time(name, parts, order.get(name)) | {"roles": ["predictor"]}
    if "levels" in encoder:
        encoder["levels"] = [re.sub(r"^'([^']*)'$", r"\1", level) for level in encoder["levels"]]
        labels = list(filter(None, encoder["levels"]))
        return {"name": name, "type": "category", "roles": ["predictor"], "categories": labels}
    low, high = encoder.get("low", -math.inf), encoder.get("high", math.inf)
    column = {"name": name, "roles": ["predictor"], "range": [low, high]}
    if math.isinf(low) or name in reading.get("never_coded", []):
        return column
    real = reading.get("numbers", {}).get(name, [])
    apart = {code for code in CUSTOMARY.tolist() if _stood_apart(code, low, high)} - {*real}
    believed = [low, high, *({*CUSTOMARY.tolist()} - apart)]
    least, most = min(believed), max(believed)
    between = sorted(code for code in apart if least <= code <= most)
    codes = [*reading.get("codes", {}).get(name, []), *between]
    return column | {"missing": list(dict.fromkeys(codes)), "plausible": [least, most]}


def _stood_apart(code: float, low: float, high: float) -> bool:
    """Whether version 2 took a code that training had not seen for missing, in a row alone."""
    if low <= code <= high:
        return False
    edge = low if code < low else high
    gap, span = abs(code - edge), high - low
    if -10 < code < 0:
        return low == 0
    if code < 0 and code <= 3 * low:
        return True
    if gap < max(abs(code), abs(edge)) / 3:
        return False
    return gap > 10 * span > 0 if 0 < code < max(100, low) else gap > span


def _time(name: str, parts: dict[str, str], order: str | None) -> Document:
    """A time without a zone was in UTC, and an hour counted only beside a day."""
    has_day = parts.keys() & {"day", "day of year"}
    parts = {part: column for part, column in parts.items() if part != "hour" or has_day}
    zone = None if parts else "UTC"
    return {"name": name, "type": "time", "parts": parts, "date_order": order, "zone": zone}


def _add_lags(columns: dict[str, Document], encoding: list[Document], reading: Document) -> None:
    ahead, encoders = reading.get("ahead") or {}, {encoder["name"]: encoder for encoder in encoding}
    for source, lag in product(ahead.get("recalled", []), ahead.get("lags", [])):
        for name, is_change in (f"{source} {lag} ago", False), (f"{source} change in {lag}", True):
            if name in columns:
                columns[name] |= {"source": source, "lag": lag, "is_change": is_change}
                stand_in = {"kind": "raw"} if is_change else encoders[name]
                described = _column(stand_in | {"name": source}, reading)
                columns.setdefault(source, described | {"roles": []})


def _gather_ensemble(encoding: list[Document], columns: dict[str, Document]) -> None:
    """The first member's encoder stood for them all, and each other had an empty one."""
    for ensemble in (encoder for encoder in encoding if encoder["kind"] == "ensemble"):
        members, wild = (
            [encoding[place]["name"] for place in ensemble.pop("places")],
            ensemble.pop("wild"),
        )
        for name in members:
            columns[name]["roles"].append("member")
            columns[name]["missing"] = [*columns[name].get("missing", []), *wild]
        name = f"ensemble ({members[0]} to {members[-1]})"
        ensemble |= {"name": name, "members": members, "keeps_missing": ensemble.pop("keeps_gaps")}


def _encoder(old: Document) -> Document:
    new = {key: value for key, value in old.items() if key not in ("low", "high", "wild")}
    if "levels" in old:  # a level that training never saw was none of them
        return new | {"shares": [0.0] * len(old["levels"]) if old["kind"] == "category" else []}
    return new | {"as_missing": old["wild"]} if "wild" in old else new


def _target(document: Document, selection: Document) -> Document:
    old, decision = document["fitted"]["target_"], document["fitted"]["decision_"]
    kept = document["provenance"]
    if "order_" not in document:
        return {"low": decision.get("floor", -math.inf)}
    labels = document["order_"]["values"]
    if old["kind"] == "categories":
        cuts = kept.get("data", {}).get("cuts", [])
        return {"definition": {"labels": labels, "ordered": old["ordered"], "cuts": cuts}}
    description, event = kept.get("event") or "", selection.get("event")
    rule = re.search(r" ([<>]=? [-+.\deE]+)$", description)
    rules = [event] if isinstance(event, str) else event or [rule[1] if rule else str(labels[-1])]
    return {"definition": {"rules": rules, "description": description, "labels": labels}}


def _decision(old: Document) -> Document:
    if old["kind"] not in ("as is", "at least"):
        return old
    return {"kind": "clip", "low": old.get("floor", -math.inf)}


def _profile(encoder: Document) -> Document | None:
    """Version 1 kept only levels, means and deviations. Cantelli's bound limits each tail."""
    if "levels" in encoder:
        return {"levels": [], "shares": [0.0], "are_ceilings": True}
    if not encoder.get("scale"):
        return None
    cuts = [float(f"{encoder['centre'] + side * encoder['scale']:.4g}") for side in (-2, 2)]
    return {"cuts": cuts, "shares": [1.0, 0.2, 1.0, 1.0, 0.2], "are_ceilings": True}


def allow_new_fields(document: Document) -> Document:
    """Version 4 only adds fields, such as a trend's limits, whose defaults are as version 3 did."""
    return document


MIGRATIONS = (tag_encoders_and_decision, gather_schema, allow_new_fields)
