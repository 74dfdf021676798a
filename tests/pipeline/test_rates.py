"""The whole board's frame rate on the workstation: camera=, bench=, and the tasks that give a rate."""

import json
import re
import shutil
from pathlib import Path

import pytest

import yolo2dpu
from support.models import like_yolov5, write_model
from yolo2dpu import UserError
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.dpu.dcf import write_dcf
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.inspection import CpuWork, Inspection
from yolo2dpu.pipeline.cli import main
from yolo2dpu.pipeline.engine.workspace import Workspace
from yolo2dpu.pipeline.rates import BoardRates, about_tiles
from yolo2dpu.pipeline.settings import load_settings

WORK = CpuWork(
    width=416,
    height=416,
    channels=3,
    is_stretched=False,
    output_bytes=900_000,
    objectness_values=10_000,
    class_values=0,
)
SMALLER = WORK.model_copy(update={"width": 208, "height": 208, "output_bytes": 225_000, "objectness_values": 2_500})
TILED = WORK.model_copy(update={"tiling": Tiling(3, 2)})
CYCLES = 3_000_000  # 20 ms at 150 MHz
# The keys that release 1.1 wrote.
OLD_BENCH = {
    "version": 1,
    "width": 416,
    "height": 416,
    "machine": "armv7l",
    "emulated": False,
    "fps": 9.5,
    "preprocess_ms": 48,
    "transfer_ms": 8,
    "dpu_ms": 50,
    "postprocess_ms": 12,
}
CONDITIONS = {"frame": [640, 480], "native": True, "cpu_work": WORK.model_dump(), "cycles": CYCLES, "cautious": False}


def bench(**conditions):
    """The content of a board's bench.json, with some of its conditions changed."""
    return OLD_BENCH | {"capture_ms": 3, "conditions": CONDITIONS | conditions}


def rates(stored=None, **settings):
    """The rates for these settings, and for a bench.json with that content if there is any."""
    if stored is not None:
        Path("bench.json").write_text(json.dumps(stored))
        settings["bench"] = Path("bench.json").absolute()
    return BoardRates(load_settings(settings))


def test_the_summary_labels_the_rate_and_names_its_limit_and_frames():
    first, *details = rates().summary(WORK, CYCLES).splitlines()
    assert first == "The whole board: an estimated 50.0 frames a second, limited by the DPU."
    assert "640x480 YUYV" in " ".join(details)


def test_the_clock_sets_the_dpus_time():
    assert rates(clock=100).stages(WORK, CYCLES).dpu == 30


def test_the_summary_gives_the_cost_of_tiles_on_frames_that_suit_them():
    summary = rates().summary(TILED, 2 * CYCLES)
    assert "an estimated 4.2 frames a second, limited by the DPU" in summary
    assert "1280x720 Motion JPEG" in summary
    assert "3x2 tiles, and so takes 6 runs of the DPU. Without tiles, the rate would be 25.0 a second." in summary


def test_a_package_with_tiles_names_the_frames_that_it_asks_for():
    assert "3x2 tiles, and asks a camera for 1280x720" in about_tiles(TILED)
    assert about_tiles(WORK) == ""


def test_a_bench_without_tiles_is_scaled_to_each_tile():
    measured = rates(bench())
    assert measured.stages(TILED, CYCLES).dpu == 6 * 50
    assert measured.stages(TILED, CYCLES).transfer == pytest.approx(6 * 8)
    assert "from its one run for each frame and its frames of 640x480" in measured.summary(TILED, CYCLES)


def test_a_bench_with_tiles_has_counted_them_already():
    measured = rates(bench(cpu_work=TILED.model_dump(), frame=[1920, 1080]))
    assert measured.stages(TILED, CYCLES)[2:] == pytest.approx((8, 50, 12))
    assert measured.stages(WORK, CYCLES).dpu == pytest.approx(50 / 6)


def test_a_large_camera_makes_the_cpu_the_limit():
    assert rates(camera="3840x2160").phrase(WORK, CYCLES).endswith("limited by the CPU's two cores")


@pytest.mark.parametrize("stored", [None, bench(frame=[1920, 1080])])
def test_frames_too_large_for_usb_are_decoded_which_no_bench_has_timed(stored):
    """USB 2 would carry 6 of them a second as YUYV, and the two cores decode about 7."""
    assert 5 < rates(stored, camera="1920x1080").stages(SMALLER, CYCLES).fps < 8


def test_a_frame_that_the_board_would_refuse_is_refused():
    with pytest.raises(UserError, match=r"camera=64000x48000.*over the limit"):
        rates(camera="64000x48000")


@pytest.mark.parametrize("native", [True, False])
def test_a_bench_of_the_same_model_replaces_every_stage(native):
    assert rates(bench(native=native)).stages(WORK, CYCLES) == pytest.approx((3, 48, 8, 50, 12))


def test_a_bench_of_the_same_model_is_named_without_its_folder_and_not_called_scaled():
    last = rates(bench(native=False)).basis(WORK, CYCLES)[-1]
    assert last == "The times are from bench.json, measured with the Python alone."


def test_a_bench_is_scaled_to_another_input_size():
    scaled = rates(bench())
    stages = scaled.stages(SMALLER, CYCLES / 4)
    assert stages.capture == pytest.approx(3)
    assert stages.dpu == pytest.approx(50 / 4)
    assert 48 / 4 <= stages.preprocess < 48
    assert 12 / 4 <= stages.postprocess < 12
    assert scaled.basis(SMALLER, CYCLES / 4)[-1].endswith("scaled from its input of 416x416.")


def test_a_bench_is_scaled_to_another_frame_size():
    scaled = rates(bench(), camera="320x240")
    assert scaled.stages(WORK, CYCLES).capture == pytest.approx(3 / 4)
    assert scaled.basis(WORK, CYCLES)[-1].endswith("scaled from its frames of 640x480.")


def test_a_bench_of_another_model_says_so():
    assert rates(bench()).basis(WORK, CYCLES * 2)[-1].endswith("scaled from another program.")


def test_a_benchs_frames_are_the_default():
    assert rates(bench(frame=[1280, 720])).frame_of(WORK) == (1280, 720)


def test_a_bench_of_the_cautious_program_says_so():
    assert "ran the cautious program" in rates(bench(cautious=True)).summary(WORK, CYCLES)


def test_an_earlier_releases_bench_gives_the_cpus_times_by_area_and_not_the_dpus():
    old = rates(OLD_BENCH)
    assert old.stages(SMALLER, CYCLES)[1:] == pytest.approx((12, 2, 20, 3))
    assert "An earlier release wrote that file" in old.summary(SMALLER, CYCLES)


def test_a_workstations_bench_is_never_called_a_boards():
    workstation = rates(bench() | {"machine": "x86_64"})
    assert "not a board's rate" in workstation.phrase(WORK, CYCLES)
    assert "say nothing about a board's" in " ".join(workstation.basis())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"emulated": True}, "was timed on the emulator"),
        ({"preprocess_ms": -1}, "is not a board's timings"),
        ({"transfer_ms": float("nan")}, "is not a board's timings"),
        ({"width": 0}, "is not a board's timings"),
        ({"conditions": {"frame": [640, 480]}}, "is not a board's timings"),
        ({"version": 2}, "was written by a newer"),
    ],
)
def test_a_bench_that_cannot_be_used_is_refused(change, message):
    with pytest.raises(UserError, match=f"bench.json {message}"):
        rates(bench() | change)


@pytest.fixture
def settings(demo):
    """The demo's settings, for a test's own copy of its folder."""
    shutil.copytree(demo["out"], "out")
    return demo | {"out": "out"}


def test_a_bench_gives_inspect_and_the_report_its_rate_and_calibrates_nothing(settings, capsys):
    out = Path("out")
    work = Inspection.read(out).cpu_work.model_dump()
    stored = bench(cpu_work=work, cycles=Compilation.read(out).cycles) | {"dpu_ms": 200}
    Path("bench.json").write_text(json.dumps(stored))
    yolo2dpu.build("inspect", "report", "compile", bench="bench.json", camera="800x600", **settings)
    printed = capsys.readouterr().out
    assert not {"calibrate", "quantize", "compile"} & set(re.findall(r"^\.  (\w+)", printed, re.MULTILINE))
    rate = "an estimated 5.0 frames a second, limited by the DPU"
    assert rate in printed
    assert rate in (out / "report.html").read_text()


@pytest.mark.parametrize("task", ["inspect", "compile", "report"])
def test_a_mistyped_bench_is_refused_before_any_work(task):
    with pytest.raises(UserError, match=r"bench=gone\.json is not a file.*an empty bench="):
        yolo2dpu.build(task, bench="gone.json")
    assert not Path("out").exists()


def test_a_bench_that_is_gone_stops_no_task_that_gives_no_rate(settings):
    yolo2dpu.build("package", bench="gone.json", **settings)
    assert Path("out/package.tar.gz").exists()


def test_a_bench_that_goes_after_its_check_is_an_error_without_a_traceback(settings, monkeypatch, capsys):
    Path("bench.json").write_text(json.dumps(bench()))
    monkeypatch.setattr(Workspace, "open", lambda self, open=Workspace.open: (open(self), Path("bench.json").unlink()))
    words = [f"{name}={value}" for name, value in settings.items()]
    monkeypatch.setattr("sys.argv", ["yolo2dpu", "compile", "bench=bench.json", *words])
    assert main() == 1
    assert "bench.json is not a file" in capsys.readouterr().err


def test_inspect_gives_no_rate_for_a_design_that_is_not_served(settings, capsys):
    Path("other.dcf").write_bytes(write_dcf(Dpu(instruction_set=0x141)))
    yolo2dpu.build("inspect", dcf="other.dcf", **settings)
    printed = capsys.readouterr().out
    assert "Will not compile: other.dcf is for target 1.4.1" in printed
    assert "frames a second" not in printed


def test_the_report_gives_no_rate_for_a_model_that_will_not_compile(settings):
    Path("other.dcf").write_bytes(write_dcf(Dpu(leaky_relu=0)))
    yolo2dpu.build("report", dcf="other.dcf", **settings | {"refine": "no"})
    page = Path("out/report.html").read_text()
    assert "will not compile for the B1152" in page
    assert "frames a second" not in page


@pytest.mark.parametrize(("given", "is_said"), [({}, True), ({"widen": 0}, False), ({"refine": "no"}, False)])
def test_inspect_says_what_refinement_will_add_to_a_model_with_pieces(tmp_path, capsys, given, is_said):
    yolo2dpu.build("inspect", model=write_model(tmp_path, like_yolov5()), **given)
    assert ("Refinement adds up to 25% to the DPU's time" in capsys.readouterr().out) == is_said
