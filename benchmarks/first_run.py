"""`deploy` to a DPU that spoils, or hangs on, one form of instruction at a time. Name models or built output folders.

The board is a real Dropbear on loopback, and its DPU the emulator. Each form that the cautious program avoids is
tried, then each unseen form that it does not avoid, and a few ordinary ones. The script fails if any outcome is wrong.
To save time, a program that lacks the faulty form is emulated once for each input, and its result is then replayed.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from harness import DATA, model_settings, row

import yolo2dpu
from support import faulty_dpu
from support.ssh import dropbear
from yolo2dpu.board.package import Package
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation

MODELS = "yolov5n-coco", "yolov8n-coco"
ORDINARY_FORMS = "CONV kernel 3x3", "any ELEW"  # a model that lacks one of these fails the check
PICTURE = DATA / "dog.jpg"


class Board:
    """A board behind ssh, in a folder, whose DPU has the fault that was last deployed to."""

    def __init__(self, folder, server, env):
        self._folder = folder
        self._server = server
        self._env = env
        self._link = folder / "home/yolo2dpu-yolo"
        self._report = folder / "home/selftest-report.json"
        self._hangs = folder / "hangs"

    def deploy(self, fault, form):
        """Give the DPU a fault, run the task `deploy`, and return whether the board switched to the package."""
        (self._folder / "dpu.sh").write_text(f'exec {faulty_dpu.command(fault, form, self._hangs)} "$@"')
        self._hangs.write_text("")
        self._report.unlink(missing_ok=True)
        before = self._link.resolve()
        settings = [f"{name}={value}" for name, value in self._server.items()]
        command = [sys.executable, "-P", "-m", "yolo2dpu", "deploy", *settings]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        has_switched = self._link.resolve() != before
        assert has_switched == (done.returncode == 0), done.stderr
        return has_switched

    def boxes(self):
        """What the board's current package detects in the picture, on its DPU as it is."""
        command = [sys.executable, "-B", self._link / "run.py", "detect", PICTURE, "--json=-"]
        done = subprocess.run(command, env=self._env, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)["detections"]

    def program(self):
        """The name of the program that the current package has in use."""
        return Package(str(self._link)).program.name

    def named_forms(self):
        """The failing forms in the last self-test's report, or else the suspected ones."""
        if not self._report.exists():
            return []
        report = json.loads(self._report.read_text())
        return report["failing_forms"] or report["suspected_forms"]

    def hangs(self):
        """How often the DPU has hung since the last deploy began."""
        return len(self._hangs.read_text().splitlines())


@contextmanager
def board_for(out):
    """Yield a `Board` that is sent the archive of an output folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "out").mkdir()
        (folder / "out/package.tar.gz").write_bytes((out / "package.tar.gz").read_bytes())
        env = {"YOLO2DPU_EMULATOR": f"/bin/sh {folder}/dpu.sh", "OPENBLAS_NUM_THREADS": "1", "FAULTY_DPU_REPLAYS": name}
        with dropbear(folder, env) as server:
            yield Board(folder, server, env)


def built(name):
    """The output folder `name`, or else the one in which the reference model of that name is now packaged."""
    if Path(name, "package.tar.gz").exists():
        return Path(name).absolute()
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return yolo2dpu.build("package", **model_settings(name))


def try_fault(board, fault, form, right_boxes):
    """Deploy to a DPU with one fault. Return the outcome in words, the forms that the report names, and the hangs."""
    has_switched = board.deploy(fault, form)
    hangs = board.hangs()
    if has_switched:
        outcome = f"{board.program()}, {'right' if board.boxes() == right_boxes else 'WRONG'} boxes"
    else:
        outcome = "old package kept"
    return outcome, board.named_forms(), hangs


def measure(name):
    """Print a row for each form of one model, and return whether every outcome was as it must be."""
    out = built(name)
    cautious = Compilation.read(out).cautious
    avoided = [form for entry in cautious.avoided_forms for form in entry.names]
    others = [form for entry in cautious.unseen_forms for form in entry.names] + list(ORDINARY_FORMS)
    is_as_expected = True
    with board_for(out) as board:
        assert board.deploy(faulty_dpu.SPOILS, "no form")
        right_boxes = board.boxes()
        simulated = yolo2dpu.load(out).detect(PICTURE)
        assert sorted(found["label"] for found in right_boxes) == sorted(found.label for found in simulated) != []
        for form in avoided + others:
            cells = []
            for fault in faulty_dpu.SPOILS, faulty_dpu.HANGS:
                outcome, named, hangs = try_fault(board, fault, form, right_boxes)
                expected = "cautious, right boxes" if form in avoided else "old package kept"
                is_named = any(each.endswith(form) for each in named)  # "stride 3" is named as "DPTWISE stride 3"
                is_as_expected &= outcome == expected and is_named
                naming = "named" if is_named and len(named) == 1 else f"named: {'; '.join(named) or 'none'}"
                cells.append(f"{outcome}; {naming}")
            row(Path(name).name, form, "yes" if form in avoided else "no", *cells, hangs)
    return is_as_expected


row("model", "form", "avoided", "if it spoils", "if it hangs", "hangs")
results = [measure(name) for name in sys.argv[1:] or MODELS]
sys.exit(0 if all(results) else "Some outcomes are wrong.")
