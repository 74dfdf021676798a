"""./doit's choice of interpreter, in a copy of the clone, with fake Pythons that install nothing."""

import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, program, run

# It runs `-c` programs for real, under another version. A venv's interpreter is a copy of it.
FAKE = """#!/bin/sh
case "$1 $2 $3" in
    -V*) echo Python 3.{minor}.0 ;;
    -c*) exec {real} -S -c "import sys; sys.version_info, sys.version = (3, {minor}, 0), '3.{minor}'; $2" ;;
    "-m venv --clear") rm -r "$4"; "$0" -m venv "$4" ;;
    "-m venv "*) mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; : >"$3/pyvenv.cfg" ;;
    "-m pip install") cat "$6" >>installed ;;
    "-P -m yolo2dpu") echo ran on 3.{minor} ;;
esac
"""


@pytest.fixture
def doit(tmp_path):
    for name in "doit", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, name)
    Path("bin").mkdir()
    for name in "cat", "cksum", "cp", "dirname", "grep", "mkdir", "rm", "tail", "uname":
        Path("bin", name).symlink_to(program(name))

    def doit(ok=True, **env):
        done = run(["./doit"], ok, env={"PATH": str(tmp_path / "bin"), **env})
        return done.stdout if ok else done.stderr

    return doit


def add_python(name, minor):
    Path(name).write_text(FAKE.format(minor=minor, real=sys.executable))
    Path(name).chmod(0o755)
    return str(Path(name).absolute())


@pytest.mark.parametrize("minor", [10, 15])
def test_a_python_that_works_is_named_or_picked(doit, minor):
    add_python("bin/python3", minor)
    assert f"3.11 to 3.14 is needed, and python3 is Python 3.{minor}" in doit(ok=False) and not Path(".venv").exists()
    run(["bin/python3", "-m", "venv", ".venv"])  # as a failed install leaves it
    add_python("bin/python3.12", 12)
    assert doit() == "ran on 3.12\n" and "h5py==" in Path("installed").read_text()


def test_python_is_honoured_when_the_venv_exists(doit):
    add_python("bin/python3", 11)
    assert doit() == "ran on 3.11\n"
    Path("installed").unlink()
    newer = add_python("my python", 14)
    assert doit(PYTHON=newer) == doit(PYTHON=newer) == doit() == "ran on 3.14\n"
    pins = Path("installed").read_text()
    assert pins.count("tensorflow==") == 1 and "h5py==" not in pins
    assert "is not Python 3.11 to 3.14" in doit(ok=False, PYTHON=add_python("old", 9)) and doit() == "ran on 3.14\n"
