"""The errors that a user is meant to read."""

from typing import Any


class ToolkitError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the remedy."""


class PluginError(ToolkitError):
    """A plugin raised an exception, which is kept as `__cause__`, or broke its contract."""


class UnmetError(ToolkitError):
    """No rule meets the requirements."""

    closest: Any = None
    """From an estimator's `fit`: a copy that is fitted with the rule that came closest."""


class ResourceError(ToolkitError):
    """The machine failed, not the request: a full disk, say, or a dead worker. Work can resume."""


class PluginWarning(UserWarning):
    """An installed plugin could not be loaded and was left out."""
