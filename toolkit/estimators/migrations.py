"""Each function turns a saved model of one format version into the next. None may ever change."""

from typing import Any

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


MIGRATIONS = (tag_encoders_and_decision,)
