"""The errors that a user is meant to read, and how a message names an option.

Every message is written for the command, as in "give --event '>=2'". Outside a command it is
reworded on its way to the reader, as "give event='>=2'".
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class ToolkitError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the remedy."""

    def __str__(self) -> str:
        return for_caller(super().__str__())


class RelayedError(ToolkitError):
    """Its message passes on what the user's own code said, and so is never reworded."""

    def __str__(self) -> str:
        return ValueError.__str__(self)


class PluginError(RelayedError):
    """A plugin raised an exception, which is kept as `__cause__`, or broke its contract."""


class UnmetError(ToolkitError):
    """No rule meets the requirements."""

    closest: Any = None
    """From an estimator's `fit`: a copy that is fitted with the rule that came closest."""


class ResourceError(ToolkitError):
    """The machine failed, not the request: a full disk, say, or a dead worker. Work can resume."""


class PluginWarning(UserWarning):
    """An installed plugin could not be loaded and was left out."""


_in_command = False  # not a context variable, which a command's threads would not inherit


@contextmanager
def naming_flags() -> Iterator[None]:
    """Leave messages as they are written, while a command runs."""
    global _in_command
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


def for_caller(message: str) -> str:
    """Name options as the caller gives them: by flag in a command, and otherwise by keyword."""
    return message if _in_command else with_keywords(message)


def with_keywords(message: str) -> str:
    """Write each flag as its keyword, and any value after it as Python."""
    if "--" not in message:
        return message
    return re.sub(_QUOTATION_OR_FLAG, _as_keyword, re.sub(_ONLY_FOR_COMMANDS, "", message))


_ONLY_FOR_COMMANDS = r", pass its file with --plugin| in Python or --[a-z]+ in a command"
"""Advice beside which the message already gives Python's own way."""
_SWITCHES = "allow-far|shuffle|probability(?=[ ]for[ ])"
_FLAGS_WITH_VALUES = (
    "baseline|baseline-threshold|below|bounds|by|categorical|classes|climatology|cluster|"
    "confidence|date-order|decimal|decreasing|delay|drivers|drop|encoding|ensemble|event|exceeds|"
    "fitness|folds|forecast|"
    "groups|header|increasing|lags|lead|method|missing|model|not-missing|observed|optimizer|point|"
    "predictors|probability|quantiles|quantity|read-as|require|sep|sheet|station|target|threshold|"
    "time|time-limit|units|weights|window"
)
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_BARE_VALUE = r"""
    [^\s='"]+=\w+              # T=0
  | [A-Z][\w/]* | [^\s'"]+(?=[ ]too\.)  # a label, such as NA
  | (?:cell|crps|dmy(?:[ ]or[ ]mdy)?|month|season|valid_time|year)\b
"""
_QUOTATION_OR_FLAG = rf"""(?x)
    (?<!\w){_QUOTED}            # the user's own text, which is passed over
  | (?<![^\s(]) (?<!\w\() (?<![-+*/<>=][ ])  # a word of its own, and no term of a formula
    --(?:(?P<switch>{_SWITCHES})|(?P<flag>{_FLAGS_WITH_VALUES}))
    (?![-\w/)] | \.\w | [ ](?:[-+*/<>=]+|minus)[ ])
    (?(flag)(?:[ ](?:
        (?P<list>{_QUOTED}(?:,[ ]{_QUOTED})+)
      | (?P<literal>{_QUOTED}|{_NUMBER}(?![\w=]))
      | (?P<bare>{_BARE_VALUE})
    ))?)
"""


def _as_keyword(match: re.Match[str]) -> str:
    flag = match["switch"] or match["flag"]
    if flag is None:
        return match[0]
    if match["switch"]:
        value = "True"
    elif match["list"]:
        value = f"[{match['list']}]"
    elif match["bare"]:
        value = " or ".join(map(repr, match["bare"].split(" or ")))
    else:
        value = match["literal"] or ""
    return f"{flag.replace('-', '_')}={value}"
