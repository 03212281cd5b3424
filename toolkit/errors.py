"""The errors that a user is meant to read."""


class ToolkitError(ValueError):
    """Something the user can put right. The message is one line: the cause, then the remedy."""


class PluginError(ToolkitError):
    """A plugin raised an exception, which is kept as `__cause__`, or broke its contract."""


class UnmetError(ToolkitError):
    """No rule meets the requirements."""


class SetbackError(ToolkitError):
    """The machine failed, not the request: a full disk, say, or a dead worker. Work can resume."""


class PluginWarning(UserWarning):
    """An installed plugin could not be loaded and was left out."""
