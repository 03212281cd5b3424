"""Users' text: how it is compared, and how it is made safe to show."""

import re
import unicodedata

ID_NAME = re.compile(r"(?i:^id([\W_]|$)|[\W_]id$)|[a-z]I[dD]$")
"""Finds the name of an identifier, such as `id`, `station_id` or `stationId`."""


def caseless(text: str) -> str:
    """The form in which names and labels are compared."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def printable(text: str) -> str:
    """Control characters spelled out, so that a user's text cannot drive a terminal."""
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    reorders_text = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return reorders_text or unicodedata.category(character) in ("Cc", "Cs")
