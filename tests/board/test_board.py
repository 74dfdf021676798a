"""The unpacked package, under the board's Python, against the stand-in library."""

import json
import re
import shutil
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import run
from support.board import PYTHON, stand_in_board


@pytest.fixture(scope="module")
def board(demo, tmp_path_factory):
    with stand_in_board(demo["out"], tmp_path_factory.mktemp("board")) as board:
        board.scenes = demo["out"] / "validation"
        yield board


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_its_boxes_are_those_of_detect_and_score_as_the_simulators(board, demo):
    run(board.command("detect", board.scenes, "--json", "boxes.jsonl", "--out", "drawn"), env=board.env)
    run(board.command("detect", board.scenes, "--coco", "coco.json"), env=board.env)
    shutil.copytree(demo["out"], "out")
    yolo2dpu.build("detect", "evaluate", **demo | {"out": "out", "images": board.scenes, "detections": "coco.json"})
    expected = json.loads(Path("out/detect/detections.json").read_text())["images"]
    assert {record["image"]: record["detections"] for record in records("boxes.jsonl")} == {
        image["image"]: image["int8"] for image in expected
    }
    assert sum(len(image["int8"]) for image in expected) > 100 and len(list(Path("drawn").glob("*.jpg"))) == 60
    result = json.loads(Path("out/evaluation.json").read_text())
    assert result["board"]["ap"] == pytest.approx(result["int8"]["ap"], abs=2e-3)
    yolo2dpu.build("evaluate", **demo | {"out": "out", "detections": "boxes.jsonl"})
    assert json.loads(Path("out/evaluation.json").read_text())["board"]["boxes"] == result["int8"]["boxes"]


def test_timeouts_and_a_kill_give_each_image_exactly_once(board):
    Path("many/é").mkdir(parents=True)
    for number in range(200):
        shutil.copy(board.scenes / f"{number % 50:04}.png", f"many/é/{number:03}.png")
    arguments, env = (
        board.command("detect", "many", "--json", "boxes.jsonl"),
        board.env | {"STANDIN_FAULT_EVERY": "10"},
    )
    with subprocess.Popen(arguments, env=env) as first:
        while not (Path("boxes.jsonl").exists() and Path("boxes.jsonl").read_text().count("\n") >= 70):
            assert first.poll() is None
            time.sleep(0.02)
        first.kill()
    with open("boxes.jsonl", "ab") as file:
        file.write(b'{"version": 1, "detec\0\0\0')  # as a power cut leaves it
    said = run(arguments, env=env).stderr
    assert "Resuming after" in said and int(re.search(r"(\d+) DPU restart", said)[1]) >= 5
    found = records("boxes.jsonl")
    assert [record["image"] for record in found] == [f"é/{number:03}.png" for number in range(200)]
    assert all(record["detections"] == found[number % 50]["detections"] for number, record in enumerate(found))
    assert (
        "something else" in run([*arguments, "--score", "0.5"], ok=False, env=env).stderr
        and records("boxes.jsonl") == found
    )


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"STANDIN_FAULT_EVERY": "1"}, "keeps timing out"),
        ({"STANDIN_FAULT_EVERY": "-1"}, "signal 11"),
        ({"STANDIN_REFUSE": "fail to open DPU device"}, "There is no DPU"),
        ({"STANDIN_REFUSE": "DPU configuration mismatch"}, "another DPU"),
        ({"STANDIN_REFUSE": "DPU driver version mismatch with N2Cube. DPU driver version: 2.2.0"}, "too old"),
        ({"STANDIN_REFUSE": "No version info in DPU Driver version file"}, "install.sh"),
        ({"STANDIN_REFUSE": "Fail to map memory for DPU Kernel yolo: Address: 0x0, Size: 9"}, "cma=256M"),
        ({"STANDIN_REFUSE": "DPU configuration mismatch for kernel yolo.\nPlease update DNNC to"}, "DNNDK releases"),
        ({"YOLO2DPU_LIBN2CUBE": "absent/libn2cube.so"}, "Install DNNDK"),
    ],
)
def test_lasting_failures_name_their_fix(board, env, message):
    assert message in run(board.command("detect", board.scenes / "0000.png"), ok=False, env=board.env | env).stderr


def test_selftest_passes_only_on_the_simulators_outputs(board):
    assert "bit for bit" in run(board.command("selftest"), env=board.env).stdout
    answer = bytearray(b"".join(path.read_bytes() for path in sorted(board.package.glob("selftest/output*.bin"))))
    answer[-1] ^= 1
    Path("answer").write_bytes(answer)
    env = {name: value for name, value in board.env.items() if name != "STANDIN_SOCKET"} | {
        "STANDIN_ANSWER": str(Path("answer").absolute())
    }
    result = run(board.command("selftest"), ok=False, env=env)
    assert result.stdout.count("all equal") == 2 and "1 differ, by up to 1" in result.stdout


def test_a_damaged_package_never_reaches_the_library(board):
    elf = Path(shutil.copytree(board.package, "copy"), "dpu_yolo.elf")
    elf.write_bytes(elf.read_bytes()[:5000])
    assert (
        "truncated" in run(board.command("detect", board.scenes, "--package", "copy"), ok=False, env=board.env).stderr
    )
    assert "missing or changed" in run(board.command("selftest", "--package", "copy"), ok=False, env=board.env).stderr


def test_the_help_and_a_bad_option_are_no_tracebacks(board):
    assert "HOST:PORT" in run(board.command("detect", "--help"), env=board.env).stdout
    assert "between 0 and 1" in run(board.command("detect", "a.png", "--score", "30"), ok=False, env=board.env).stderr


def test_doctor(board, tmp_path):
    env = board.env | {"YOLO2DPU_SYSTEM_ROOT": str(tmp_path)}
    printed = run(board.command("doctor"), ok=False, env=env).stdout
    assert (
        re.findall(r"FAIL +(\w+)", printed) == ["driver", "device", "memory"]
        and "insmod" in printed
        and "cma=256M" in printed
    )
    for name, text in {
        "dev/dpu": "",
        "sys/module/dpu/parameters/version": "DPU Driver version 3.0.0\nBuild Label: Aug  1 2019 10:00:00\n",
        "proc/meminfo": "CmaTotal: 262144 kB\nCmaFree: 200000 kB",
    }.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    assert run(board.command("doctor"), env=env).stdout.count("ok  ") == 6


@pytest.mark.parametrize(
    "text", ['{"version": "2.1", "mine": true}', '{"version": 1, "mine": true}', '{"version": 1}\n']
)
def test_a_file_of_the_users_is_never_taken_for_a_journal(board, text):
    Path("mine.json").write_text(text)
    said = run(
        board.command("detect", board.scenes / "0000.png", "--json", "mine.json"), ok=False, env=board.env
    ).stderr
    assert "something else" in said and Path("mine.json").read_text() == text


def test_weak_boxes_are_not_drawn_and_no_drawing_is_taken_for_a_photo(board):
    Path("photos").mkdir()
    cv2.imwrite("photos/a.png", np.hstack([cv2.imread(str(board.scenes / f"000{number}.png")) for number in range(3)]))
    run(board.command("detect", "photos/a.png", "--out", "photos"), env=board.env)
    assert sorted(path.name for path in Path("photos").iterdir()) == ["a.png", "a.png.boxes.jpg"]
    run(board.command("detect", "photos", "--coco", "coco.json", "--out", "drawn"), env=board.env)
    results = json.loads(Path("coco.json").read_text())
    assert min(result["score"] for result in results) < 0.3 and {result["file_name"] for result in results} == {"a.png"}
    assert Path("drawn/a.png.boxes.jpg").read_bytes() == Path("photos/a.png.boxes.jpg").read_bytes()


def test_bench_reports_the_dpus_own_time(board):
    run(board.command("bench", "--frames", 3, "--json", "bench.json"), env=board.env | {"STANDIN_MILLISECONDS": "30"})
    times = json.loads(Path("bench.json").read_text())
    assert times["dpu_ms"] >= 30 and 0 < times["fps"] < 1000 / 30 and times["preprocess_ms"] > 0


def test_a_video_and_a_folder_with_a_corrupt_file(board):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (256, 192))
    for number in range(5):
        writer.write(cv2.imread(str(board.scenes / f"{number:04}.png")))
    writer.release()
    lines = run(board.command("detect", "clip.avi", "--json", "-"), env=board.env).stdout.splitlines()
    assert len(lines) == 5 and all(json.loads(line)["detections"] for line in lines)
    Path("mixed").mkdir()
    Path("mixed/bad.jpg").write_text("no")
    shutil.copy(board.scenes / "0000.png", "mixed")
    for _ in range(2):  # its own pictures, inside the folder, are not taken for input
        run(board.command("detect", "mixed", "--out", "mixed/boxes"), env=board.env)
        assert sorted("error" in record for record in records("mixed/boxes/results.jsonl")) == [False, True]
    shutil.copy(board.scenes / "0001.png", "mixed/bad.jpg")  # a changed file is done again, and only it
    assert "1 frame(s) in" in run(board.command("detect", "mixed", "--out", "mixed/boxes"), env=board.env).stderr
    assert [bool(record["detections"]) for record in records("mixed/boxes/results.jsonl")] == [True, True]
    Path("mixed/bad.jpg").write_text("no")
    assert "corrupt" in run(board.command("detect", "mixed/bad.jpg"), ok=False, env=board.env).stderr
    assert "needs a display" in run(board.command("detect", "mixed", "--window"), ok=False, env=board.env).stderr


def test_the_live_view_is_on_loopback_and_ctrl_c_ends_it(board):
    shutil.copytree(board.scenes, "<b>scenes")
    env = board.env | {"STANDIN_MILLISECONDS": "200"}
    with subprocess.Popen(
        board.command("detect", "<b>scenes", "--serve", "0"), env=env, stderr=subprocess.PIPE, text=True
    ) as process:
        url = re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]
        assert b"&lt;b&gt;scenes" in urllib.request.urlopen(url).read()
        with urllib.request.urlopen(url + "stream") as stream:
            header = b"".join(iter(stream.readline, b"\r\n"))
            jpeg = stream.read(int(re.search(rb"Length: (\d+)", header)[1]))
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == (384, 512, 3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and "Traceback" not in process.stderr.read()


def test_the_detector_class_with_pynq_loading_the_bitstream(board):
    Path("pynq.py").write_text("def Overlay(path):\n    print('loaded', path)\n")
    Path("my.bit").touch()
    program = f"""
import sys; sys.path.insert(0, {str(board.package)!r})
import cv2
from yolo2dpu.board import BoardError, Detector
image = cv2.imread({str(board.scenes / "0000.png")!r})
with Detector(bitstream="my.bit") as detector:
    first = detector.detect(image)
    stream = detector.stream([image * 0, image * 0, image * 0])
    next(stream)
    assert first and detector.detect(image) == first and detector.detect(image[:, :, 0] * 0) == []
    try:
        sys.exit("the interrupted stream went on: %r" % next(stream))
    except BoardError:
        print(first[0].label, detector.restarts)
"""
    env = board.env | {"STANDIN_FAULT_EVERY": "-3", "YOLO2DPU_SYSTEM_ROOT": str(Path.cwd())}
    printed = run([PYTHON, "-c", program], env=env).stdout
    assert re.fullmatch(r"loaded .*my\.bit\n(disc|box|triangle) [12]\n", printed)
