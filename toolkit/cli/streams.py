"""Standard output and error that cannot stop a command halfway through its work."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolkit.errors import ResourceError


class _SteadyFile(io.FileIO):
    """Drops what it cannot write, and remembers why."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


@contextmanager
def steady_streams() -> Iterator[None]:
    """A reader that leaves, such as `head`, is no error. A full disk is one, once work is done."""
    _steady("stderr")
    output = _steady("stdout")
    yield
    sys.stdout.flush()
    if output and output.failure and not isinstance(output.failure, BrokenPipeError):
        raise ResourceError(f"Cannot write to standard output: {output.failure.strerror}.")


def _steady(name: str) -> _SteadyFile | None:
    stream = getattr(sys, name)
    if stream is None or stream is not getattr(sys, f"__{name}__") or stream.isatty():
        return None
    file = _SteadyFile(stream.fileno(), "w", closefd=False)
    buffered = io.BufferedWriter(file)
    text = io.TextIOWrapper(buffered, stream.encoding, stream.errors, line_buffering=True)
    setattr(sys, name, text)
    return file
