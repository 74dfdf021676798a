"""The C on seeded cases against the Python: on this machine and as NEON on ARM, under sanitizers and guard pages."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import program
from yolo2dpu.board.model.decoder import Loops
from yolo2dpu.board.model.preprocessing import RESIZES, Preprocessor, input_table, size_of
from yolo2dpu.board.model.suppression import (
    MAX_BOXES,
    MAX_ROTATED_BOXES,
    VOTING_OVERLAP,
    VOTING_SHARE,
    kept_rotated_rows,
    kept_rows,
    voted_corners,
)
from yolo2dpu.board.native.building import FLAGS, FOLDER, NEON_FLAGS
from yolo2dpu.board.native.library import POSITIONS

CASES = 400
PREPROCESS, SCAN, SUPPRESS, SUPPRESS_ROTATED, MASK, VOTE = range(6)
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ARM = ["qemu-arm", "-cpu", "cortex-a9", "-L", "/usr/arm-linux-gnueabihf"]
BUILDS = {  # the compiler, its flags, and what runs the program
    "sanitized": ("cc", SANITIZERS, []),
    "sanitized on ARM": ("arm-linux-gnueabihf-gcc", NEON_FLAGS + SANITIZERS, ARM),
    "guarded on ARM": ("arm-linux-gnueabihf-gcc", [*NEON_FLAGS, "-DGUARD_PAGES"], ARM),
}


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    """A function that gives a build of driver.c, as a function from its input's bytes to its output's."""
    folder = tmp_path_factory.mktemp("drivers")

    def driver(build):
        compiler, flags, runner = BUILDS[build]
        path = folder / build
        if not path.exists():
            sources = [f"-I{FOLDER}", Path(__file__).with_name("driver.c"), "-lm"]
            strict = ["-Wall", "-Wextra", "-Werror"]
            subprocess.run([program(compiler), *FLAGS, *flags, *strict, "-o", path, *sources], check=True)
        command = [*map(program, runner[:1]), *runner[1:], path]
        env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0" if runner else ""}  # the leak check cannot run in qemu
        return lambda cases: subprocess.check_output(command, input=cases, env=env)

    return driver


@pytest.fixture(params=BUILDS)
def driver(request, drivers):
    return drivers(request.param)


def integers(*values):
    return np.int32(values).tobytes()


def side(random):
    """A length that is often tiny, and seldom a multiple of anything."""
    return int(random.integers(1, random.choice([4, 20, 200])))


def preprocessing_cases(pixel_bytes, lowest, highest, positions):
    """Yield a preprocessor, a position, noise whose rows may lie apart or upside down, and the case's bytes."""
    random = np.random.default_rng(pixel_bytes)
    for _ in range(CASES):
        resize = str(random.choice(RESIZES))
        preprocessor = Preprocessor(side(random), side(random), random.choice([1, 3]), resize, random.integers(256))
        position = int(random.choice(positions))
        width = side(random) * (2 if pixel_bytes == 2 else 1)
        height = side(random)
        row_bytes = width * pixel_bytes + int(random.choice([0, 0, 1, 13]))
        levels = [lowest, highest] if random.random() < 0.3 else range(lowest, highest + 1)
        memory = random.choice(levels, (height - 1) * row_bytes + width * pixel_bytes).astype(np.uint8)
        start = 0
        if random.random() < 0.2:
            start = (height - 1) * row_bytes
            row_bytes = -row_bytes
        pixels = np.ndarray((height, width, pixel_bytes), np.uint8, memory, start, (row_bytes, pixel_bytes, 1))
        picture = memory.size, start, width, height, row_bytes, pixel_bytes
        target = *preprocessor[:3], position, preprocessor.padding
        header = integers(PREPROCESS, *picture, *target, *preprocessor.placement(size_of(pixels)))
        yield preprocessor, position, pixels, header + memory.tobytes()


def differences_from_python(driver, cases):
    """The absolute difference of every value that the C writes for the cases from the Python's."""
    expected = []
    stream = b""
    for preprocessor, position, pixels, case in cases:
        out = np.empty(preprocessor.shape, np.int8)
        preprocessor.preprocess_int8(pixels.copy(), input_table(2.0**position), out)
        expected.append(out.ravel())
        stream += case
    return np.abs(np.frombuffer(driver(stream), np.int8) - np.concatenate(expected).astype(int))


def test_from_bgr_the_input_is_within_one_of_the_pythons(driver):
    differences = differences_from_python(driver, preprocessing_cases(3, 0, 255, POSITIONS))
    assert differences.max() <= 1
    assert differences.mean() < 0.1


def test_from_yuyv_within_rgb_the_input_is_within_two_of_the_pythons(driver):
    differences = differences_from_python(driver, preprocessing_cases(2, 100, 160, [7]))
    assert differences.max() <= 2
    assert differences.mean() < 0.2


def test_every_flat_yuyv_colour_is_clipped_as_the_python_clips_it(driver):
    levels = np.uint8([0, 15, 16, 17, 64, 128, 200, 235, 240, 255])
    preprocessor = Preprocessor(9, 1, 3, "stretch", 0)
    cases = []
    for y, u, v in levels[list(np.ndindex(10, 10, 10))]:
        pixels = np.tile(np.uint8([[y, u], [y, v]]), (2, 3, 1))
        header = integers(PREPROCESS, pixels.size, 0, 6, 2, 12, 2, 9, 1, 3, 7, 0, 0, 0, 9, 1)
        cases.append((preprocessor, 7, pixels, header + pixels.tobytes()))
    assert differences_from_python(driver, cases).max() <= 1


@pytest.mark.parametrize("pixel_bytes", [2, 3])
def test_neon_and_the_plain_c_write_the_same_input(drivers, pixel_bytes):
    stream = b"".join(case for *_, case in preprocessing_cases(pixel_bytes, 0, 255, POSITIONS))
    assert drivers("guarded on ARM")(stream) == drivers("sanitized")(stream)


def test_the_scan_finds_the_pythons_rows(driver):
    random = np.random.default_rng(0)
    stream = b""
    expected = b""
    for _ in range(CASES):
        count = side(random)
        logits = random.integers(-128, 128, (side(random), count + random.choice([0, 1, 84])), np.int8)
        lowest = int(random.choice([-128, 0, 110, 126, 127]))
        used = logits.size - logits.shape[1] + count
        stream += integers(SCAN, *logits.shape, count, lowest) + logits.tobytes()[:used]
        rows = Loops().passing_rows(logits[:, :count], lowest)
        expected += integers(len(rows), *rows)
    assert driver(stream) == expected


def test_nms_keeps_the_pythons_boxes(driver):
    random = np.random.default_rng(0)
    stream = b""
    expected = b""
    for count in random.choice([0, 1, 7, 150, 450], CASES // 4):
        starts = random.integers(0, 12, (count, 2))  # whole numbers make overlaps that equal the threshold
        corners = np.hstack([starts, starts + random.integers(0, 8, (count, 2))]).astype(float)
        classes = random.integers(0, random.choice([1, 5]), count)
        threshold = random.choice([0, 0.25, 0.45, 1])
        stream += integers(SUPPRESS, count, MAX_BOXES) + threshold.tobytes() + corners.tobytes() + integers(*classes)
        rows = kept_rows(corners, classes, threshold)
        expected += integers(len(rows), *rows)
    assert driver(stream) == expected


def test_voting_gives_the_pythons_boxes(driver):
    random = np.random.default_rng(0)
    stream = b""
    expected = []
    for count in random.choice([0, 1, 7, 150], CASES // 8):
        starts = random.integers(0, 3, (count, 2))
        corners = np.hstack([starts, starts + random.choice([0, 7, 8, 10], (count, 2))]).astype(float)
        scores = -np.sort(-random.integers(1, 9, count) / 8)  # with ties, and exact halves
        classes = random.integers(0, 3, count)
        kept = kept_rows(corners, classes, 0.45)
        stream += integers(VOTE, count, len(kept)) + np.array([VOTING_OVERLAP, VOTING_SHARE]).tobytes()
        stream += corners.tobytes() + scores.tobytes() + integers(*classes, *kept)
        expected += voted_corners(corners, scores, classes, kept, VOTING_OVERLAP).ravel().tolist()
    np.testing.assert_allclose(np.frombuffer(driver(stream)), expected, atol=1e-12)


def test_nms_keeps_the_pythons_rotated_boxes(driver):
    random = np.random.default_rng(0)
    stream = b""
    expected = b""
    for count in random.choice([0, 1, 7, 60, 330], CASES // 10):
        boxes = random.uniform([0, 0, -1, 0, -4], [20, 20, 12, 12, 4], (count, 5))
        boxes[::9, 3] = 0
        classes = random.integers(0, random.choice([1, 5]), count)
        threshold = random.choice([0.01, 0.25, 0.45, 1])
        stream += integers(SUPPRESS_ROTATED, count, MAX_ROTATED_BOXES) + threshold.tobytes()
        stream += boxes.tobytes() + integers(*classes)
        rows = kept_rotated_rows(boxes, classes, threshold)
        expected += integers(len(rows), *rows)
    assert driver(stream) == expected


def test_masks_are_the_pythons(driver):
    random = np.random.default_rng(0)
    stream = b""
    expected = b""
    for _ in range(CASES // 4):
        rows, columns = random.integers(1, 12, 2)
        channels = random.choice([1, 8, 32, 37])
        memory = random.integers(-128, 128, (rows, columns + random.choice([0, 3]), channels), np.int8)
        weights = np.float32(random.integers(-128, 128, channels) / 16)
        x, y = random.uniform([-1, 0.01], [3, random.choice([0.3, 3])], (2, 2))
        out = np.empty((side(random), side(random)), bool)
        Loops().enlarge(Loops().weighted_sum(memory[:, :columns], weights), x, y, out)
        used = memory.size - memory[0, columns:].size
        stream += integers(MASK, rows, memory[0].size, columns, channels, *out.shape) + x.tobytes() + y.tobytes()
        stream += weights.tobytes() + memory.tobytes()[:used]
        expected += out.tobytes()
    assert driver(stream) == expected
