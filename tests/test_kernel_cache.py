"""The kernels' cache, on a small package that holds a copy of the real decorator."""

import os
import shutil
import subprocess
import sys

import pytest

from sksrt import _jit


@pytest.fixture
def package(tmp_path):
    (package := tmp_path / "small").mkdir()
    shutil.copy(_jit.__file__, package)
    (package / "inner.py").write_text("STEP = 1\n")
    (package / "outer.py").write_text(
        "from ._jit import kernel\nfrom .inner import STEP\n"
        "@kernel()\ndef after(x):\n    return x + STEP\n"
    )
    return package


def result_and_hits(package, before=""):
    script = f"{before}\nfrom small.outer import after\n"
    script += "print(after(1), sum(after.stats.cache_hits.values()))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()


def test_a_change_to_another_file_leaves_no_stale_kernel(package):
    assert result_and_hits(package) == ["2", "0"]
    assert result_and_hits(package) == ["2", "1"]
    (package / "inner.py").write_text("STEP = 5\n")
    assert result_and_hits(package) == ["6", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs rlimits")
def test_a_full_disk_costs_only_the_cache(package):
    assert result_and_hits(package) == ["2", "0"]
    (package / "inner.py").write_text("STEP = 5\n")
    # Room for the index, but not for the code.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    assert result_and_hits(package, limit) == ["6", "0"]
    assert result_and_hits(package) == ["6", "0"]
