"""Objects of 20 pixels in generated 1920x1080 scenes: what the defaults choose and score, and the package's boxes.

    python benchmarks/small_objects.py [--scenes 200] [name=value ...]

It starts from the reference data's copy of YOLOX-Nano, which is the default model. Any name=value is a setting, such
as tiles=no to compare with.
"""

import argparse
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
from harness import WORK, cli, model_settings, row, timed

from yolo2dpu.common.console import track_each
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.artifacts.schemas.detections import Detected, Rehearsed
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.artifacts.schemas.training import Data, Training

WIDTH = 1920
HEIGHT = 1080
SIDE = 20  # of an object's box
CLASSES = "disc", "triangle", "cross"
REHEARSED_PICTURES = 3  # the emulator takes seconds for each tile
SUBPIXEL_BITS = 4


def ground(random: np.random.Generator) -> np.ndarray:
    """A BGR picture of one colour with noise at four scales, from patches of light down to a grain like gravel."""
    picture = np.full((HEIGHT, WIDTH, 3), random.uniform(70, 180, 3), np.float32)
    for cell, strength in (400, 22), (90, 14), (20, 9), (5, 7):
        shape = HEIGHT // cell + 2, WIDTH // cell + 2
        noise = random.normal(0, strength, (*shape, 1)) + random.normal(0, strength / 3, (*shape, 3))
        picture += cv2.resize(noise.astype(np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return picture.clip(0, 255).astype(np.uint8)


def colour_against(patch: np.ndarray, random: np.random.Generator) -> list[int]:
    """Any colour that can be seen on a patch, also in grey. Objects of every class and clutter all get theirs here."""
    while True:
        colour = random.integers(0, 256, 3)
        if abs(colour.mean() - patch.mean()) > 35:
            return colour.tolist()


def outline(kind: str, random: np.random.Generator) -> np.ndarray:
    """The corners of a shape, turned at random, and scaled to fill a box of SIDE whose top left is the origin."""
    if kind == "cross":
        arm = np.array([1 - 0.3j, 1 + 0.3j, 0.3 + 0.3j])
        points = np.concatenate([arm * 1j**turn for turn in range(4)])
    else:
        corners = {"disc": 32, "triangle": 3, "square": 4}[kind]
        points = np.exp(2j * np.pi * np.arange(corners) / corners)
    points = points * np.exp(2j * np.pi * random.random())
    xy = np.column_stack([points.real, points.imag])
    return (xy - xy.min(axis=0)) / np.ptp(xy, axis=0) * SIDE


def fill(picture: np.ndarray, kind: str, left: int, top: int, random: np.random.Generator) -> None:
    """Draw a shape in the box of SIDE at that place."""
    colour = colour_against(picture[top : top + SIDE, left : left + SIDE], random)
    points = outline(kind, random) + np.array([left, top]) - 0.5  # OpenCV counts from the middle of a pixel
    cv2.fillPoly(picture, [np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)], colour, cv2.LINE_AA, SUBPIXEL_BITS)


def add_clutter(picture: np.ndarray, random: np.random.Generator) -> None:
    """Draw what is no object: large blocks, long lines, short strokes, specks, and squares of the objects' size."""

    def anywhere() -> np.ndarray:
        return random.integers(0, (WIDTH - SIDE, HEIGHT - SIDE))

    for _ in range(10):
        block = cv2.boxPoints((anywhere().tolist(), random.uniform(60, 300, 2).tolist(), random.uniform(0, 90)))
        cv2.fillPoly(picture, [block.astype(np.int32)], random.integers(50, 200, 3).tolist(), cv2.LINE_AA)
    for count, reach, widest in (10, 900, 8), (60, 25, 4), (150, 2, 5):
        for _ in range(count):
            start = anywhere()
            end = start + random.integers(-reach, reach + 1, 2)
            width = int(random.integers(1, widest + 1))
            cv2.line(picture, start.tolist(), end.tolist(), random.integers(0, 256, 3).tolist(), width, cv2.LINE_AA)
    for _ in range(8):
        fill(picture, "square", *anywhere().tolist(), random)


def scene(index: int) -> tuple[np.ndarray, list[tuple[int, int, int]]]:
    """The scene of that number, blurred and noisy as from a camera, and each object's class, left and top."""
    random = np.random.default_rng(index)
    picture = ground(random)
    add_clutter(picture, random)
    objects: list[tuple[int, int, int]] = []
    for _ in range(random.integers(3, 13)):
        left, top = random.integers(0, (WIDTH - SIDE + 1, HEIGHT - SIDE + 1)).tolist()
        if all(max(abs(left - x), abs(top - y)) >= SIDE for _, x, y in objects):
            kind = int(random.integers(len(CLASSES)))
            fill(picture, CLASSES[kind], left, top, random)
            objects.append((kind, left, top))
    noise = 3 * random.standard_normal(picture.shape, np.float32)
    return (cv2.GaussianBlur(picture, (0, 0), 0.7) + noise).clip(0, 255).astype(np.uint8), objects


def write_set(folder: Path, count: int) -> None:
    """Write the first `count` scenes as JPEG files with YOLO labels, unless they are there."""
    if (folder / "classes.txt").exists():
        return
    for name in "images", "labels":
        (folder / name).mkdir(parents=True, exist_ok=True)
    for index in track_each(range(count), "generating"):
        picture, objects = scene(index)
        cv2.imwrite(str(folder / f"images/{index:04}.jpg"), picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
        rows = [
            f"{kind} {(left + SIDE / 2) / WIDTH} {(top + SIDE / 2) / HEIGHT} {SIDE / WIDTH} {SIDE / HEIGHT}\n"
            for kind, left, top in objects
        ]
        (folder / f"labels/{index:04}.txt").write_text("".join(rows))
    (folder / "classes.txt").write_text("\n".join(CLASSES))


def copy_test_pictures(out: Path, folder: Path) -> None:
    """Put the first few pictures of the test part into a folder of their own."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for image in json.loads((out / "data/test.json").read_text())["images"][:REHEARSED_PICTURES]:
        shutil.copy(image["path"], folder)


def print_results(out: Path) -> None:
    """Print the view that was trained, each form's accuracy, and how the package's boxes compare with ours."""
    tiles = Data.read(out).tiles
    grid = f"{tiles.columns}x{tiles.rows}, overlap {tiles.overlap}" if tiles else "none"
    row("tiles", grid, "input", Training.read(out).size, "cycles for each run", Compilation.read(out).cycles)
    evaluation = Evaluation.read(out)
    row(f"on {evaluation.images} test pictures", "AP50", "AP")
    for form, result in evaluation.results.items():
        row(form, 100 * result.ap50, 100 * result.ap)
    ours = {image.image: image.int8 for image in Detected.read(out).images}
    packages = {image.image: image.detections for image in Rehearsed.read(out).images}
    counts = [sum(map(len, boxes.values())) for boxes in (ours, packages)]
    outcome = "the same" if ours == packages else "DIFFERENT"
    row("boxes on the workstation", counts[0], "in the rehearsal", counts[1], outcome)


def main() -> None:
    """Generate the set, build and rehearse a package by the command line, and print the results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=200)
    parser.add_argument("settings", nargs="*", metavar="name=value")
    arguments = parser.parse_args()
    folder = WORK / f"small-objects-{arguments.scenes}"
    write_set(folder / "scenes", arguments.scenes)
    settings = {"data": folder / "scenes", "model": model_settings("yolox-nano-coco")["model"], "out": folder / "out"}
    settings |= dict(setting.split("=", 1) for setting in arguments.settings)
    out = Path(settings["out"])

    seconds, gigabytes = timed(cli("train", "evaluate", "package", **settings))
    row("train, evaluate and package, seconds", round(seconds), "GB", gigabytes)
    copy_test_pictures(out, folder / "rehearsed")
    timed(cli("detect", "rehearse", **settings, images=folder / "rehearsed"))
    print_results(out)


if __name__ == "__main__":
    main()
