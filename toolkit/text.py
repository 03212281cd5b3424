"""Users' text: how it is compared, and how it is made safe to show."""

import re
import unicodedata
from fnmatch import fnmatchcase

ID_NAME = re.compile(r"(?i:^id([\W_]|$)|[\W_]id$)|[a-z]I[dD]$")
"""Finds the name of an identifier, such as `id`, `station_id` or `stationId`."""


def caseless(text: str) -> str:
    """The form in which names and labels are compared."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def printable(text: str) -> str:
    """Control characters spelled out, so that a user's text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    reorders_text = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return reorders_text or unicodedata.category(character) in ("Cc", "Cs")


def matching(pattern: str, names: list[str]) -> list[str]:
    """The names like 'P*'. Case counts if any name has it, so that P1 does not bring `pressure`."""
    exact = [name for name in names if fnmatchcase(name, pattern.strip())]
    return exact or [name for name in names if fnmatchcase(caseless(name), caseless(pattern))]
