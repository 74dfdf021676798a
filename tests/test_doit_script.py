"""What ./doit installs, and with which interpreter, in a copy of the clone. Its fake Pythons install nothing."""

import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, program, run

# It runs `-c` programs for real, under another version, and logs what pip is asked. A venv's interpreter is a copy.
FAKE = """#!/bin/sh
case "$1 $2 $3" in
    -V*) echo Python 3.{minor}.0 ;;
    -c*) code=$2; shift 2
        exec {real} -S -c "import sys; sys.version_info, sys.version = (3, {minor}, 0), '3.{minor}'; $code" "$@" ;;
    "-m venv --clear") rm -r "$4"; "$0" -m venv "$4" ;;
    "-m venv "*) mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; : >"$3/pyvenv.cfg" ;;
    "-m pip install" | "-m pip uninstall") shift 2; echo "$*" >>pip.log; [ -z "$PIP_FAILS" ] ;;
    "-P -m yolo2dpu") echo ran on 3.{minor} ;;
esac
"""


@pytest.fixture
def doit(tmp_path):
    """Runs the copy of ./doit, with only a few programs on PATH. Returns its output, or its errors if it is to fail."""
    for name in "doit", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, name)
    Path("bin").mkdir()
    for name in "cat", "cksum", "cp", "dirname", "grep", "ln", "mkdir", "rm", "tail", "uname":
        Path("bin", name).symlink_to(program(name))

    def doit(*words, ok=True, **env):
        done = run(["./doit", *words], ok, env={"PATH": str(tmp_path / "bin"), **env})
        return done.stdout if ok else done.stderr

    return doit


def add_python(name, minor):
    Path(name).write_text(FAKE.format(minor=minor, real=sys.executable))
    Path(name).chmod(0o755)
    return str(Path(name).absolute())


def add_venv(*distributions):
    run([add_python("bin/python3", 12), "-m", "venv", ".venv"])
    for name in distributions:
        Path(f".venv/lib/python3.12/site-packages/{name}-2.22.0.dist-info").mkdir(parents=True)


def pip_commands():
    return Path("pip.log").read_text().replace(str(Path.cwd()), ".").replace(" --quiet", "").splitlines()


def pins():
    return Path(".venv/constraints.txt").read_text()


def required():
    lines = Path(".venv/requirements.txt").read_text().splitlines()
    return {line.partition(">=")[0] for line in lines}


@pytest.mark.parametrize("minor", [10, 15])
def test_a_python_that_does_not_suit_is_refused(doit, minor):
    add_python("bin/python3", minor)
    assert f"3.11 to 3.14 is needed, and python3 is Python 3.{minor}" in doit(ok=False)
    assert not Path(".venv").exists()


@pytest.mark.parametrize("minor", [10, 15])
def test_another_python_replaces_the_venv_of_one_that_does_not_suit(doit, minor):
    run([add_python("bin/python3", minor), "-m", "venv", ".venv"])  # as a failed install leaves it
    add_python("bin/python3.12", 12)
    assert doit() == "ran on 3.12\n"
    assert "h5py==" in pins()


def test_a_named_python_replaces_the_venv_once_and_for_good(doit):
    add_python("bin/python3", 11)
    assert doit() == "ran on 3.11\n"
    newer = add_python("my python", 14)
    assert [doit(PYTHON=newer), doit(PYTHON=newer), doit()] == ["ran on 3.14\n"] * 3
    assert len(pip_commands()) == 2


def test_python_3_14_gets_every_pin_but_h5pys(doit):
    add_python("bin/python3", 14)
    doit()
    assert "tensorflow==" in pins()
    assert "h5py==" not in pins()


def test_a_named_python_that_does_not_suit_leaves_the_venv(doit):
    add_venv()
    assert "is not Python 3.11 to 3.14" in doit(ok=False, PYTHON=add_python("old", 9))
    assert doit() == "ran on 3.12\n"


@pytest.mark.parametrize("installed", [[], ["tensorflow_cpu"]])
def test_a_venv_without_the_full_tensorflow_gets_the_declared_dependencies(doit, installed):
    add_venv(*installed)
    doit()
    assert pip_commands() == ["install -c ./.venv/constraints.txt -e .[cluster]"]


def test_a_venv_with_the_full_tensorflow_does_not_get_the_cpu_build(doit):
    add_venv("tensorflow")
    doit()
    assert pip_commands() == [
        "install -c ./.venv/constraints.txt -r ./.venv/requirements.txt",
        "install --no-deps -e .",
    ]
    assert {"tensorflow", "numpy", "dask[distributed]"} <= required()
    assert "tensorflow-cpu" not in required()


def test_a_venv_with_cuda_keeps_its_libraries_in_step(doit):
    add_venv("tensorflow", "nvidia_cudnn_cu12")
    doit()
    assert "tensorflow[and-cuda]" in required()


def test_extras_that_name_other_extras_are_installed_beside_the_full_tensorflow(doit):
    add_venv("tensorflow")
    assert doit("install", "test,lint") == ""
    assert {"pytest", "ruff", "dask[distributed]"} <= required()
    assert not any(name.startswith("yolo2dpu") for name in required())


def test_a_mix_of_both_tensorflows_is_replaced_by_the_full_one(doit):
    add_venv("tensorflow", "tensorflow_cpu")
    doit()
    assert pip_commands()[0] == "uninstall --yes tensorflow-cpu tensorflow"
    assert "tensorflow" in required()


@pytest.mark.parametrize("installed", [[], ["tensorflow"]])
def test_a_failed_install_is_tried_again(doit, installed):
    add_venv(*installed)
    assert "pip failed" in doit(ok=False, PIP_FAILS="yes")
    doit()
    assert len(pip_commands()) > 1


def test_a_link_that_windows_checked_out_as_text_is_made_a_link(doit):
    add_venv()
    Path("api").mkdir()
    Path("api/dodo.py").write_text("../dodo.py")
    doit()
    assert Path("api/dodo.py").readlink() == Path("../dodo.py")


@pytest.mark.parametrize(("distribution", "stay"), [("tensorflow_cpu", False), ("tensorflow", True)])
def test_tensorflows_headers_are_removed_unless_the_user_chose_its_build(doit, distribution, stay):
    add_venv(distribution)
    headers = Path(".venv/lib/python3.12/site-packages/tensorflow/include")
    headers.mkdir(parents=True)
    doit("install")
    assert headers.exists() == stay
