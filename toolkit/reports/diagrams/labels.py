"""Users' names, fitted to a figure."""

import textwrap

from toolkit.text import printable

WIDTH = 32


def wrapped(label: object) -> str:
    """On several lines if need be, so that none of it is cut off."""
    return textwrap.fill(printable(str(label)), WIDTH)


def line_count(label: object) -> int:
    return wrapped(label).count("\n") + 1
