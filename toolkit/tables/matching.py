"""Patterns over whole columns of Arrow text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match the pattern from end to end."""
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)
