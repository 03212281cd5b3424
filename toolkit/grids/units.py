"""Telling whether two spellings, such as mm/day and mm d-1, are one unit. Nothing is converted."""

import re
from collections import Counter

_SPELLINGS = {
    "k": "kelvin|degk|degrees?_?k|°k",
    "degc": "c|celsius|deg(rees?)?_?c(elsius)?|°c",
    "mm": "millimet(er|re)s?",
    "m": "met(er|re)s?",
    "in": "inch(es)?",
    "s": "sec(onds?)?",
    "h": "hr|hours?",
    "d": "days?",
    "hpa": "mb|mbar|millibars?",
    "%": "percent",
}
_FACTOR = re.compile(r"(/?)\s*([^\s\d/*^.+-]+|[\d.]+(?:e-?\d+)?)(?:\*\*|\^)?(-?\d+)?")


def are_same(first: str | None, second: str | None) -> bool:
    """Compare two units. One that is not stated agrees with any."""
    return not (first and second) or _powers(first) == _powers(second)


def _powers(unit: str) -> dict[str, int]:
    powers: Counter[str] = Counter()
    text = re.sub(r"(deg(?:rees?)?) ", r"\1_", unit.lower())
    for divides, word, power in _FACTOR.findall(text):
        usual = next(
            (key for key, others in _SPELLINGS.items() if re.fullmatch(others, word)), word
        )
        powers[usual] += int(power or 1) * (-1 if divides else 1)
    if (powers["kg"], powers["m"]) == (1, -2):  # a kilogram of water on a square metre
        powers.update(kg=-1, m=2, mm=1)
    return {word: power for word, power in powers.items() if power}
