import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from toolkit_plugins.kernels import compiling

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
