import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from toolkit.threads import using_threads
from toolkit_plugins.kernels import ahead, compiling

CALLER = """
from .callee import inner
from .compiling import exact

@exact
def outer():
    return inner()
"""
CALLEE = "from .compiling import exact\n\n@exact\ndef inner():\n    return {}\n"


@pytest.fixture
def run():
    Path("kernels").mkdir()
    shutil.copy(compiling.__file__, "kernels")
    Path("kernels/caller.py").write_text(CALLER)

    def result(returned, **environment):
        Path("kernels/callee.py").write_text(CALLEE.format(returned))
        command = [sys.executable, "-c", "from kernels.caller import outer; print(outer())"]
        inherited = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        return int(subprocess.check_output(command, env=inherited | environment))

    return result


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(run):
    assert run(1) == 1
    assert list(Path("kernels/__pycache__").glob("caller*.nbi"))
    assert run(22) == 22


def test_kernels_run_where_no_folder_is_writable(run):
    Path("kernels/__pycache__").touch()  # a file in the way stops even root
    blocked = str(Path("kernels/__pycache__/home").absolute())
    assert run(3, HOME=blocked, XDG_CACHE_HOME=blocked) == 3


FIT_AFTER_COMPILING_AHEAD = """
import numpy as np, toolkit
from toolkit_plugins.kernels import ahead, growing, trees, warping
ahead.use_later_kernels()
X = np.random.default_rng(0).normal(size=(60, 2))
toolkit.SkillClassifier(random_state=0).fit(X, X[:, 0] > 0).predict(X)
print([len(each.signatures) for each in (growing._grow, trees._predict, warping._warp)])
"""


def test_what_is_compiled_ahead_is_what_a_fit_uses():
    printed = subprocess.check_output([sys.executable, "-c", FIT_AFTER_COMPILING_AHEAD], text=True)
    assert printed.strip() == "[1, 1, 1]"


@pytest.mark.parametrize("cores", [1, 2])
def test_a_second_process_lasts_from_the_first_compiling_to_the_end_of_the_block(cores):
    def helpers():
        return sum("use_later" in str(each.cmdline()) for each in psutil.Process().children())

    def never_compiled():
        return 1

    never_compiled.__qualname__ += compiling._DIGEST
    with using_threads(cores), ahead.compiling_ahead():
        assert helpers() == 0
        compiling.njit(never_compiled)()
        assert helpers() == (ahead.thread_count() > 1)
    assert helpers() == 0
