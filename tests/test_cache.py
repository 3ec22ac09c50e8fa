"""The disk cache of compiled kernels."""

import os
import shutil
from pathlib import Path

import pytest
from processes import finish, run_python, start_python

import fastml
from fastml._runtime.cache import KEPT_GENERATIONS

# Prints the kernel's result, and whether it came from the cache.
JOB = """
    import numpy as np
    from fastml._kernels.primitives.extent import _largest_of_few as kernel
    print(kernel(np.array([1.0, -7.0])), "loaded" if kernel.stats.cache_hits else "compiled")
"""


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_second_process_loads_what_the_first_compiled(tmp_path):
    assert [run_python(JOB, FASTML_CACHE_DIR=tmp_path) for _ in range(2)] == ["7.0 compiled", "7.0 loaded"]


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="the folder differs")
def test_the_default_folder_is_the_users_own(tmp_path):
    run_python(JOB, HOME=tmp_path, XDG_CACHE_HOME=None, FASTML_CACHE_DIR=None)
    assert len(entries(tmp_path / ".cache" / "fastml")) == 1


# Root ignores permissions, so writes fail here as they would for anyone else.
DENY_WRITES = """
    import os, sys
    def deny(event, arguments):
        writing = event in ("os.mkdir", "os.utime", "os.rename") or (event == "open" and arguments[2] & os.O_WRONLY)
        if writing and str(arguments[0]).startswith(sys.argv[1]):
            raise PermissionError(arguments[0])
    sys.addaudithook(deny)
"""


def test_a_read_only_home_compiles_in_memory(tmp_path):
    output = run_python(DENY_WRITES + JOB, tmp_path, HOME=tmp_path, XDG_CACHE_HOME=None, FASTML_CACHE_DIR=None)
    assert output == "7.0 compiled"
    assert not list(tmp_path.iterdir())


def test_a_read_only_cache_is_still_read(tmp_path):
    run_python(JOB, FASTML_CACHE_DIR=tmp_path)
    assert run_python(DENY_WRITES + JOB, tmp_path, FASTML_CACHE_DIR=tmp_path) == "7.0 loaded"


@pytest.mark.parametrize(
    "damage",
    [lambda stored: stored[: len(stored) // 2], lambda stored: stored[:-900] + bytes(100) + stored[-800:]],
    ids=["truncated", "overwritten"],
)
def test_a_damaged_file_is_replaced(tmp_path, damage):
    run_python(JOB, FASTML_CACHE_DIR=tmp_path)
    [entry] = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_python(JOB, FASTML_CACHE_DIR=tmp_path) for _ in range(2)] == ["7.0 compiled", "7.0 loaded"]


def test_an_edited_callee_in_another_file_takes_effect(tmp_path):
    package = shutil.copytree(Path(fastml.__file__).parent, tmp_path / "source" / "fastml")
    environment = {"PYTHONPATH": package.parent, "FASTML_CACHE_DIR": tmp_path / "cache"}
    assert run_python(JOB, **environment) == "7.0 compiled"
    with open(package / "_kernels" / "primitives" / "simd.py", "a") as callee:
        callee.write("lane_max = lane_sum\n")
    assert run_python(JOB, **environment) == "8.0 compiled"


@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": 1}], ids=str)
def test_other_compiler_settings_do_not_share_entries(tmp_path, setting):
    run_python(JOB, FASTML_CACHE_DIR=tmp_path)
    assert run_python(JOB, FASTML_CACHE_DIR=tmp_path, **setting) == "7.0 compiled"


def test_processes_that_start_together(tmp_path):
    processes = [start_python(JOB, FASTML_CACHE_DIR=tmp_path / "new") for _ in range(4)]
    assert {finish(process).split()[0] for process in processes} == {"7.0"}
    assert len(entries(tmp_path)) == 1
    assert run_python(JOB, FASTML_CACHE_DIR=tmp_path / "new") == "7.0 loaded"


def test_old_generations_are_pruned_and_nothing_else(tmp_path):
    old = [tmp_path / f"kernels-{age:032x}" for age in range(KEPT_GENERATIONS + 3)]
    for age, folder in enumerate([*old, tmp_path / "kernels-of-mine"]):
        folder.mkdir()
        os.utime(folder, (1e9 - age, 1e9 - age))
    run_python(JOB, FASTML_CACHE_DIR=tmp_path)
    assert [folder for folder in old if folder.exists()] == old[: KEPT_GENERATIONS - 1]
    assert (tmp_path / "kernels-of-mine").exists()
    assert len(entries(tmp_path)) == 1
