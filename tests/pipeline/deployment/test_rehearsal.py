"""`rehearse`, and the self-test's search for a wrong layer, on the emulator."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import yolo2dpu
from support import contents, run
from support.board import PYTHON
from yolo2dpu import UserError

# A DPU that goes wrong in one node: the one that saves this tensor.
FAULTY_DPU = """
import sys, numpy
from yolo2dpu.dpu import emulator, library
honest = emulator.Emulator.run_node
def run_node(self, node):
    honest(self, node)
    if self.kernel.tensors[node.outputs[0]].shape == (20, 20, 48):
        {fault}
emulator.Emulator.run_node = run_node
library.main()
"""


@pytest.fixture(scope="module")
def rehearsed(demo, tmp_path_factory):
    out = shutil.copytree(demo["out"], tmp_path_factory.mktemp("it's $here") / "out")
    yolo2dpu.build("rehearse", "detect", **demo | {"out": out})
    return out


def test_the_unchanged_package_gives_the_boxes_of_detect(rehearsed):
    ours = json.loads((rehearsed / "rehearsal/detections.json").read_text())["images"]
    theirs = json.loads((rehearsed / "detect/detections.json").read_text())["images"]
    assert {image["image"]: image["detections"] for image in ours} == {
        image["image"]: image["int8"] for image in theirs
    }
    assert len(list(rehearsed.glob("rehearsal/boxes/*.jpg"))) == 8
    assert all(image["detections"] for image in ours)
    unpacked = contents(rehearsed / "rehearsal/package")
    without_builds = {name: content for name, content in unpacked.items() if "__pycache__" not in name}
    assert without_builds == contents(rehearsed / "package")


@pytest.mark.parametrize("command", ["doctor", "selftest"])
def test_other_commands_run_and_say_that_it_is_the_emulator(rehearsed, command):
    assert "emulator" in run([rehearsed / "rehearsal/run.sh", command]).stdout


def test_fit_refuses_times_from_the_emulator(rehearsed, demo):
    assert "emulator" in run([rehearsed / "rehearsal/run.sh", "bench", "--frames=1", "--json=bench.json"]).stdout
    with pytest.raises(UserError, match="timed on the emulator"):
        yolo2dpu.build("fit", fps=10, bench="bench.json", **demo | {"out": rehearsed})


OWN_PROGRAM = """
import json, os, sys
sys.path.insert(0, "/home/root/yolo2dpu-yolo")
sys.path.insert(0, "another")
import neighbour
from yolo2dpu.board import Detector

picture = os.path.abspath(sys.argv[1])
os.chdir("/")
with Detector() as detector:
    labels = [found.label for found in detector.detect(picture)]
module = sys.modules[Detector.__module__].__file__
print(json.dumps({"labels": labels, "module": module, "version": sys.version, "arguments": sys.argv[2:]}))
"""


@pytest.mark.parametrize("python", ["", PYTHON], ids=["default", "board"])
def test_a_users_program_runs_against_the_rehearsals_package(rehearsed, python):
    for name, text in {"my code/mine.py": OWN_PROGRAM, "my code/neighbour.py": "", "another/yolo2dpu.py": ""}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    expected = json.loads((rehearsed / "rehearsal/detections.json").read_text())["images"][0]
    picture = next(rehearsed.glob(f"dataset/{expected['image']}"))
    script = os.path.relpath(rehearsed / "rehearsal/run.sh")
    env = {"PATH": "/usr/bin:/bin", "YOLO2DPU_BOARD_PYTHON": python}
    found = json.loads(run([script, "my code/mine.py", picture, "a $b", "--help"], env=env).stdout)
    assert found["labels"] == [detection["label"] for detection in expected["detections"]]
    assert Path(found["module"]) == rehearsed / "rehearsal/package/yolo2dpu/board/detector.py"
    assert found["version"] == run([python or sys.executable, "-c", "import sys; print(sys.version)"]).stdout.strip()
    assert found["arguments"] == ["a $b", "--help"]


def test_the_emulator_does_not_inherit_the_search_paths_of_the_boards_python(rehearsed):
    Path("code").mkdir()
    Path("code/mine.py").write_text(
        "import os\nfrom yolo2dpu.board import Detector\n"
        "os.environ.update(PYTHONHOME='/absent', PYTHONPATH=os.getcwd())\nprint(Detector().restarts)"
    )
    Path("numpy.py").write_text("raise ImportError")
    assert run([rehearsed / "rehearsal/run.sh", "code/mine.py"]).stdout == "0\n"


def test_the_programs_exit_status_is_passed_on(rehearsed):
    Path("mine.py").write_text("raise SystemExit(7)")
    assert run([rehearsed / "rehearsal/run.sh", "mine.py"], ok=False).returncode == 7


def test_a_missing_program_is_named(rehearsed):
    stderr = run([rehearsed / "rehearsal/run.sh", "absent.py"], ok=False).stderr
    assert stderr == "error: absent.py is not a file that can be read. Give the path of your Python program.\n"


@pytest.mark.parametrize("python", ["python9", "/usr", "./text"])
def test_an_interpreter_that_cannot_run_is_named(rehearsed, python):
    Path("text").touch()
    env = os.environ | {"YOLO2DPU_BOARD_PYTHON": python}
    (line,) = run([rehearsed / "rehearsal/run.sh", "doctor"], ok=False, env=env).stderr.splitlines()
    assert line.startswith(f"error: YOLO2DPU_BOARD_PYTHON={python} is not a program.")


def selftest(rehearsed, fault):
    """Run the self-test on a DPU that runs the statement `fault` after one node. Return its stderr and its report."""
    Path("dpu.py").write_text(FAULTY_DPU.format(fault=fault))
    env = {"YOLO2DPU_EMULATOR": f"{sys.executable} -P {Path('dpu.py').absolute()}"}
    stderr = run([PYTHON, "-B", rehearsed / "package/run.py", "selftest"], ok=False, env=env).stderr
    assert "selftest-report.json to a bug report" in stderr
    assert Path("selftest-report.json").stat().st_size < 20_000
    return stderr, json.loads(Path("selftest-report.json").read_text())


def test_a_wrong_layer_is_found_with_its_rows_and_channels(rehearsed):
    stderr, report = selftest(rehearsed, "self.tensor(node.outputs[0])[3:5, :, 12:24] = 99")
    assert "first wrong layer is conv2d_23_convolution, and is wrong in the same way twice" in stderr
    wrong = report["debug_run"]["first_wrong"]
    assert (wrong["rows"]["first"], wrong["channels"]["first"]) == ([3, 4], list(range(12, 24)))
    assert wrong["patch"]["values"][0][0][:12] == [99] * 12
    assert len(report["debug_run"]["right"]) == 22


def test_a_layer_that_hangs_is_found(rehearsed):
    stderr, report = selftest(rehearsed, "sys.exit('DPU timeout while execute DPU Task')")
    assert "keeps timing out" in stderr
    assert report["debug_run"]["first_wrong"]["layer"] == "conv2d_23_convolution"


def test_a_fault_that_moves_is_blamed_on_heat(rehearsed):
    stderr, report = selftest(rehearsed, "self.tensor(node.outputs[0])[:9] = numpy.random.randint(-128, 128, 48)")
    assert "check cooling" in stderr
    assert not report["repeatable"]
