"""Table scores. The cells are arrays, and keyword parameters become options."""

from typing import Any

from toolkit import Contingency


def expense(t: Contingency, warning: float = 1.0, miss: float = 5.0) -> Any:
    """The mean cost of a case, where each warning and each miss has a price."""
    return (warning * (t.hits + t.false_alarms) + miss * t.misses) / t.total


def f2(t: Contingency) -> Any:
    """The F score that counts recall twice as much as precision."""
    return 5 * t.hits / (5 * t.hits + 4 * t.misses + t.false_alarms)
