"""Which program the self-test chooses, and what it reports, on DPUs with all kinds of fault.

The emulator runs in the test's own process, in the supervisor's place, so that the many cases stay quick.
"""

import contextlib
import io
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import yolo2dpu
from support.attention_models import attention_model
from support.faulty_dpu import HANGS, SPOILS, TIMEOUT, FaultyEmulator
from support.models import write_photos
from yolo2dpu.board import BoardError
from yolo2dpu.board.device import debug_kernel, trial
from yolo2dpu.board.device.failures import explain_exit
from yolo2dpu.board.device.selftest import run_selftest
from yolo2dpu.board.device.supervisor import TASKS
from yolo2dpu.board.package import Package
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.envelope import OVERLAPPING_NODES
from yolo2dpu.network.model_archive import write_archive

AVOIDED_FORMS = [
    "CONV kernel 6x1",
    "CONV out_bank in the first group",
    "CONV words in a filter 1",
    "augmented LOAD (ddr_step, channels, head_zeros, tail_zeros) (6, 18, 6, 12)",
    "DPTWISE act 0",
    "DPTWISE in_bank equal to out_bank",
    "DPTWISE kernel 1x1",
    "DPTWISE kernel 2x2",
    "DPTWISE shift_cut 3",
    "DPTWISE out_step above groups",
    "strided DPTWISE 2x2/2",
    "POOL max 5x5/1",
    "SAVE address odd",
]
ATTENTION_FORMS = ["LOAD of weights from the IO region", "LOAD of an image from the parameters"]


class Board:
    """A DPU with a faulty form, if it is given one, and with accidents that happen to whole runs.

    `accident` is called with an ELF's file name before each run. It returns HANGS, SPOILS, None, or else the library's
    words for a fault of setup.
    """

    def __init__(self):
        self.fault = None
        self.form = None
        self.accident = lambda elf: None
        self.runs = []
        self.hangs = 0

    def hang(self):
        self.hangs += 1
        raise explain_exit(255, TIMEOUT)


class InProcessSupervisor:
    """As much of `Supervisor` as the self-test uses, on a `Board`. Its slots are one, and have one run."""

    def __init__(self, board, _package, test):
        self._board = board
        self._test = test
        self._has_run = False
        kernel = read_elf(Path(test.elf))
        self._emulator = FaultyEmulator(kernel, board.fault, board.form, board.hang)
        first, *others = map(kernel.node, test.nodes)
        ends = [kernel.tensors[index] for index in [first.inputs[0], *(node.outputs[0] for node in others)]]
        self.scales = [2.0 ** ends[0].position, *(2.0**-end.position for end in ends[1:])]
        self.inputs = [ends[0].view(self._emulator.io)] * TASKS
        self.outputs = [[end.view(self._emulator.io) for end in ends[1:]]] * TASKS
        self.folder = tempfile.mkdtemp(dir=".")

    def submit(self, slot):
        if slot == 0:
            self._board.runs.append(Path(self._test.elf).name)

    def wait(self):
        if self._has_run:
            return
        self._has_run = True
        accident = self._board.accident(self._board.runs[-1])
        if accident == HANGS:
            self._board.hang()
        if accident not in (None, SPOILS):
            raise explain_exit(255, accident)
        dumps = Path(self.folder, "dump_1")
        dumps.mkdir()
        for node in self._emulator.kernel.nodes:
            try:
                self._emulator.run_node(node)
            finally:  # the vendor's library dumps a node that hangs too
                for number, index in enumerate(node.outputs if self._test.is_debug else []):
                    self._emulator.tensor(index).tofile(dumps / f"yolo_{node.name}_out{number}.bin")
        if accident == SPOILS:
            np.invert(self.outputs[0][0], out=self.outputs[0][0])

    def close(self):
        shutil.rmtree(self.folder)


@pytest.fixture
def board(monkeypatch, tmp_path):
    """A sound `Board`, on which `selftest` runs the package in package/."""
    board = Board()
    for module in trial, debug_kernel:
        monkeypatch.setattr(module, "Supervisor", lambda package, test: InProcessSupervisor(board, package, test))
    monkeypatch.setenv("YOLO2DPU_SYSTEM_ROOT", str(tmp_path))
    monkeypatch.setenv("CC", "absent")  # the C library has tests of its own
    return board


@pytest.fixture
def dpu(board, two_programs):
    """The board with a small model that has a cautious program."""
    shutil.copytree(two_programs / "package", "package")
    return board


@pytest.fixture(scope="module")
def attention_build(tmp_path_factory):
    """The output folder of a tiny model with attention and masks, and what its build printed."""
    folder = tmp_path_factory.mktemp("attention")
    write_photos(folder / "photos", 4, (32, 48, 3))
    write_archive(folder / "model.npz", attention_model(masks=True), with_names=True)
    settings = {"model": folder / "model.npz", "calib": folder / "photos", "refine": "no", "out": folder / "out"}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        return yolo2dpu.build("compile", "package", **settings), printed.getvalue()


@pytest.fixture
def attending_dpu(board, attention_build):
    """The board with that model."""
    shutil.copytree(attention_build[0] / "package", "package")
    return board


def selftest(report="report.json"):
    """Run the self-test, and return the name of the program that a later run would use."""
    run_selftest(Package("package"), None, report)
    return Package("package").program.name


def report():
    return json.loads(Path("report.json").read_text())


def in_turn(*accidents):
    """An `accident` that gives these to the first runs, and none to the rest."""
    remaining = iter(accidents)
    return lambda _: next(remaining, None)


def test_the_small_model_avoids_the_forms_that_are_tried_here(two_programs):
    avoided = json.loads((two_programs / "compile/compile.json").read_text())["cautious"]["avoided_forms"]
    names = {f"{each['quantity']} {value}" for each in avoided for value in each["values"]}
    assert names - set(AVOIDED_FORMS) == {OVERLAPPING_NODES.name}  # which no one instruction has, to be spoilt


def test_a_sound_board_runs_only_the_fast_program_and_writes_no_report(dpu):
    assert selftest() == "fast"
    assert dpu.runs == ["dpu_yolo.elf"]
    assert not Path("report.json").exists()


@pytest.mark.parametrize("fault", [SPOILS, HANGS])
@pytest.mark.parametrize("form", AVOIDED_FORMS)
def test_a_fault_in_an_avoided_form_is_named_and_the_cautious_program_is_taken(dpu, fault, form, capsys):
    dpu.fault = fault
    dpu.form = form
    assert selftest() == "cautious"
    assert report()["failing_forms"] == [form]
    assert report()["debug_run"]["first_wrong"]["layer"] in capsys.readouterr().err
    assert dpu.hangs == (6 if fault == HANGS else 0)


@pytest.mark.parametrize("fault", [SPOILS, HANGS])
@pytest.mark.parametrize("form", ["CONV kernel 1x1", "CONV kernel 3x3", "any CONV"])
def test_a_fault_in_a_form_that_both_programs_use_is_named_and_fails(dpu, fault, form):
    dpu.fault = fault
    dpu.form = form
    with pytest.raises(BoardError, match=f"The cautious program fails too.*The failing form.* {form}"):
        selftest()
    assert form in report()["failing_forms"]
    assert Package("package").program.name == "fast"
    assert dpu.hangs == (8 if fault == HANGS else 0)


def test_the_fallback_is_told_with_both_estimated_rates(dpu, capsys):
    manifest = json.loads(Path("package/manifest.json").read_text())
    manifest["programs"]["fast"]["dpu_ms"] = 100
    manifest["programs"]["cautious"]["dpu_ms"] = 250
    Path("package/manifest.json").write_text(json.dumps(manifest))
    dpu.accident = in_turn(SPOILS)
    selftest()
    assert re.findall(r"an estimated ([\d.]+) frames a second", capsys.readouterr().err) == ["4.0", "10.0"]


@pytest.mark.parametrize("count", range(1, 9))
def test_a_burst_of_timeouts_keeps_the_fast_program(dpu, count):
    dpu.accident = in_turn(*[HANGS] * count)
    assert selftest() == "fast"


def test_timeouts_that_happen_to_hit_only_the_fast_program_keep_it(dpu, capsys):
    on_fast = in_turn(*[HANGS] * 4)
    dpu.accident = lambda elf: on_fast(elf) if elf == "dpu_yolo.elf" else None
    assert selftest() == "fast"
    assert not Path("report.json").exists()
    assert "4 run(s) did not end before one passed" in capsys.readouterr().err


def test_a_fast_program_that_always_hangs_is_given_up_even_with_no_form_to_blame(dpu):
    dpu.accident = lambda elf: HANGS if elf == "dpu_yolo.elf" else None
    assert selftest() == "cautious"
    assert report()["failing_forms"] == []
    assert dpu.hangs == 5


def test_a_fast_program_that_is_wrong_only_as_a_whole_has_its_overlap_suspected(dpu, capsys):
    dpu.accident = {"dpu_yolo.elf": SPOILS}.get
    assert selftest() == "cautious"
    assert report()["suspected_forms"] == [OVERLAPPING_NODES.name]
    assert "every layer is as emulated. In the fast program they overlap" in capsys.readouterr().err


def test_a_timeout_among_the_probes_blames_no_other_form(dpu):
    dpu.fault = SPOILS
    dpu.form = "POOL max 5x5/1"
    dpu.accident = in_turn(None, None, HANGS)
    selftest()
    assert dpu.runs[2] == "probes.elf"
    assert report()["failing_forms"] == [dpu.form]


def test_a_board_on_which_both_programs_are_sometimes_wrong_fails(dpu):
    on_cautious = in_turn(None, None, SPOILS)
    dpu.accident = lambda elf: on_cautious(elf) if "cautious" in elf else {"dpu_yolo.elf": SPOILS}.get(elf)
    with pytest.raises(BoardError, match="The cautious program fails too"):
        selftest()
    assert Package("package").program.name == "fast"


def test_a_fault_of_setup_ends_the_selftest_at_once(dpu):
    dpu.accident = in_turn("Failure of DPU memory space used out")
    with pytest.raises(BoardError, match="Contiguous memory"):
        selftest()
    assert dpu.runs == ["dpu_yolo.elf"]
    assert Package("package").program.name == "fast"


def test_a_dpu_that_has_stopped_after_8_hours_is_told_so_and_not_demoted(dpu):
    Path("proc").mkdir()
    Path("proc/uptime").write_text("30000.00 1.00")
    dpu.accident = lambda _: HANGS
    with pytest.raises(BoardError, match=r"^Xilinx's DPU core states a limit of 8 hours.*even a plain LOAD"):
        selftest()
    assert Package("package").program.name == "fast"
    assert dpu.hangs == 9


def test_a_later_selftest_that_the_fast_program_passes_goes_back_to_it(dpu, capsys):
    dpu.accident = in_turn(SPOILS)
    assert [selftest(), selftest()] == ["cautious", "fast"]
    assert "The fast program is in use again" in capsys.readouterr().out


def test_a_report_that_cannot_be_written_does_not_stop_the_fallback(dpu, capsys):
    dpu.accident = in_turn(SPOILS)
    assert selftest("absent/report.json") == "cautious"
    assert "The report could not be written" in capsys.readouterr().err


def test_compile_says_that_the_cautious_program_keeps_attention(attention_build):
    out, printed = attention_build
    remaining = json.loads((out / "compile/compile.json").read_text())["cautious"]["unseen_forms"]
    assert {f"{each['quantity']} {value}" for each in remaining for value in each["values"]} >= set(ATTENTION_FORMS)
    assert "Attention has no cautious form" in printed


@pytest.mark.parametrize("fault", [SPOILS, HANGS])
@pytest.mark.parametrize("form", ATTENTION_FORMS)
def test_a_fault_in_a_form_of_attention_names_it(attending_dpu, fault, form):
    attending_dpu.fault = fault
    attending_dpu.form = form
    with pytest.raises(BoardError, match=f"{form}.*head0_attention.*the model's attention.*use a model without it"):
        selftest()
    assert report()["failing_forms"] == [form]


def test_attention_is_named_if_its_pool_fails_and_the_cautious_program_takes_over(attending_dpu, capsys):
    attending_dpu.fault = SPOILS
    attending_dpu.form = "POOL max 1x6/1"
    assert selftest() == "cautious"
    assert "The DPU fails at the model's attention" in capsys.readouterr().err


def test_attention_is_not_blamed_for_a_form_that_an_earlier_layer_fails_on(attending_dpu, capsys):
    attending_dpu.fault = SPOILS
    attending_dpu.form = "DPTWISE kernel 2x2"
    assert selftest() == "cautious"
    assert "the model's attention" not in capsys.readouterr().err
