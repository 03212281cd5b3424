import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from toolkit_plugins.kernels import compiler

CALLER = """
from .callee import inner
from .compiler import exact

@exact
def outer():
    return inner()
"""
CALLEE = "from .compiler import exact\n\n@exact\ndef inner():\n    return {}\n"


@pytest.fixture
def run():
    Path("kernels").mkdir()
    shutil.copy(compiler.__file__, "kernels")
    Path("kernels/caller.py").write_text(CALLER)

    def result(returned, before="", **environment):
        callee, source = Path("kernels/callee.py"), CALLEE.format(returned)
        if not callee.exists() or callee.read_text() != source:
            callee.write_text(source)
        program = f"{before}from kernels.caller import outer; print(outer())"
        command = [sys.executable, "-c", program]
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


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_kernels_run_where_the_cache_has_no_room(run):
    # The limit makes a write fail as a full disk or a quota does.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert run(4, before=limit) == 4
    assert not list(Path("kernels/__pycache__").glob("*.nbc"))


@pytest.mark.parametrize(("files", "kept"), [("*.nbi", 0), ("*.nbi", 0.5), ("*.nbc", 0.5)])
def test_a_damaged_cache_is_written_again(run, files, kept):
    run(5)
    damaged = {}
    for path in Path("kernels/__pycache__").glob(files):
        damaged[path] = path.read_bytes()[: int(kept * path.stat().st_size)]
        path.write_bytes(damaged[path])
    assert run(5) == 5
    assert len(damaged) == 2
    assert all(path.stat().st_size > len(content) for path, content in damaged.items())
