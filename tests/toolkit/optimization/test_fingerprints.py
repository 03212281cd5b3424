"""What the fingerprint of a function notices, and what it does not."""

import pytest

from toolkit.optimization.trial_log import fingerprint


def compiled(body, file):
    scope = {}
    exec(compile(f"def loss(x): return {body}", file, "exec"), scope)
    return scope["loss"]


@pytest.mark.parametrize(
    "body", ["sum([v**N for v in x])", "sum(v**N for v in x)", "sum(map(lambda v: v**N, x))"]
)
def test_nested_code_counts_by_what_it_does_and_not_by_where_it_lies(body):
    square, cube = body.replace("N", "2"), body.replace("N", "3")
    here, there = compiled(square, "here.py"), compiled(square, "<there>")
    assert fingerprint(here) == fingerprint(there)
    assert fingerprint(here) != fingerprint(compiled(cube, "here.py"))
