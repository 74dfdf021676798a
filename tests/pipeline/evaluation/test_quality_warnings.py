"""Wrong pictures, labels and settings are noticed, and named at the end of the tasks that follow."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import sets
from yolo2dpu.calibration.refinement import refine
from yolo2dpu.common.checkpoints import NO_CHECKPOINTS
from yolo2dpu.common.console import gathered_warnings
from yolo2dpu.datasets.scenes import CLASSES
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation
from yolo2dpu.pipeline.evaluation.accuracy_check import measure
from yolo2dpu.pipeline.evaluation.board_check import check_board
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.report.verdict import summarize
from yolo2dpu.pipeline.report.warnings import page_warnings
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import DEMO


def scored(demo, part, **settings):
    """Evaluate on a part, labelled as Pascal VOC, and return the content of evaluation.json."""
    sets.save("val", part)
    sets.voc("val", part)
    yolo2dpu.build("evaluate", **demo | {"out": "out", "val": "val"} | settings)
    return json.loads(Path("out/evaluation.json").read_text())


def test_names_match_in_any_case_or_through_a_setting(demo, scenes):
    scenes = scenes[:8]
    plain = scored(demo, scenes)
    spellings = [{"disc": "Disc", "box": "crate"}, {}]
    mixed = [
        (name, pixels, [(spellings[index % 2].get(label, label), *box) for label, *box in boxes])
        for index, (name, pixels, boxes) in enumerate(scenes)
    ]
    assert scored(demo, mixed, rename="crate:box")["float"]["ap"] == pytest.approx(plain["float"]["ap"])
    assert plain["float"]["ap"] > 0.7
    assert plain["verdict"]["culprit"] == "nothing"


def test_labels_that_give_corners_for_centres_are_named_again_by_package(demo, scenes, capsys):
    moved = [(n, pixels, [(c, x - w / 2, y - h / 2, w, h) for c, x, y, w, h in boxes]) for n, pixels, boxes in scenes]
    assert "seem to be corners" in scored(demo, moved)["verdict"]["text"]
    capsys.readouterr()
    yolo2dpu.build("package", **demo | {"out": "out"})
    said = capsys.readouterr()
    assert "seem to be corners" in said.err
    assert "agreement with the float model" in said.out


def test_shifted_names_are_named_alike_by_the_terminal_and_the_page_and_stop_the_package(demo, scenes, capsys):
    Path("shifted.names").write_text("disc\ntriangle\nbox\n")
    verdict = scored(demo, scenes[:10], names="shifted.names")["verdict"]
    said = "".join(capsys.readouterr())
    on_page = summarize(Evaluation.read(Path("out")), "", will_compile=True)
    assert (on_page.tone, verdict["cause"]) == ("bad", "names")
    assert "names=" in verdict["next_step"]
    assert on_page.sentences[-1].endswith(verdict["next_step"])
    assert all(each in said for each in (on_page.headline, *on_page.sentences))
    assert Path("out/mended.names").read_text().split() == ["disc", "box", "triangle"]
    job = SimpleNamespace(settings=Settings(names="shifted.names"), scratch=Path("scratch"), checkpoints=NO_CHECKPOINTS)
    measured = measure(job, load_float(Path("out")), CLASSES)
    assert measured.ap50 > 0.3
    assert "names=" in measured.cause


@pytest.mark.parametrize(("pictures", "culprits"), [(60, []), (40, ["board"])])
def test_a_board_is_blamed_only_for_more_than_its_threshold_costs(demo_sample, demo_boxes, pictures, culprits):
    labels = CocoEvaluator.from_labels(demo_sample, CLASSES)
    int8 = demo_boxes["int8"]
    board = int8[(int8.scores >= 0.8) & (int8.image_indices < pictures)]
    results = {form: SimpleNamespace(ap=labels.score(boxes).ap) for form, boxes in [("int8", int8), ("board", board)]}
    with gathered_warnings() as warnings:
        findings = check_board(SimpleNamespace(results=results), int8, board, labels)
    assert [each.culprit for each in findings] == culprits
    assert "threshold alone costs" in warnings[0]


def test_a_board_that_equals_the_simulator_gets_its_ap_and_its_best_threshold(scenes, capsys):
    """The board's scores are rounded, and end at its own threshold."""
    settings = {"model": DEMO, "names": DEMO.with_suffix(".names"), "calib": "val", "refine": "no"}
    scored(settings, scenes[:6])
    network = yolo2dpu.load("out", score=0.9)
    pictures = sorted(path for path in Path("val").rglob("*") if path.suffix in (".jpg", ".png"))
    lines = [{"version": 1, "image": path.name, "detections": network.detect(path).as_json()} for path in pictures]
    Path("board.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    capsys.readouterr()
    found = scored(settings, scenes[:6], detections="board.jsonl")
    said = capsys.readouterr()
    assert found["board"]["ap"] < found["int8"]["ap"]
    assert f"the simulator's int8 has {100 * found['board']['ap']:.1f}." in said.err
    assert found["board"]["best_score"] != found["int8"]["best_score"]
    assert f"The best threshold is score={found['int8']['best_score']:g}," in said.out


def red_finder():
    """Write a detector of 16x16 squares whose first channel is bright and last is dark, and return its settings."""
    cfg = "[net]\nwidth=64\nheight=64\nchannels=3\n[convolutional]\nfilters=1\nsize=1\nactivation=relu\n"
    cfg += "[maxpool]\nsize=2\nstride=2\n" * 4 + "[convolutional]\nfilters=6\nsize=1\nactivation=linear\n"
    Path("red.cfg").write_text(cfg + "[yolo]\nmask=0\nanchors=16,16\nclasses=1\nnum=1\n")
    Path("red.names").write_text("square")
    values = [0, 0.9, 0, -0.9, 0, 0, 0, 0, -6, 6, 0, 0, 0, 0, 12, 0]
    Path("red.weights").write_bytes(np.array([0, 2, 5, 0, 0], "<i4").tobytes() + np.array(values, "<f4").tobytes())
    return {"model": "red.cfg", "names": "red.names", "calib": "val", "refine": "no"}


def blue_squares():
    """A part of twelve black pictures, each with one blue square."""
    part = []
    for index in range(12):
        x = 16 * (index % 4)
        y = 16 * (index // 4)
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[y : y + 16, x : x + 16, 0] = 255
        part.append((str(index), pixels, [("square", x, y, 16, 16)]))
    return part


def test_a_model_trained_on_bgr_is_noticed():
    assert "add channel_order=bgr" in scored({}, blue_squares(), **red_finder())["verdict"]["next_step"]


def test_the_channel_order_mends_a_model_trained_on_bgr():
    assert scored({}, blue_squares(), channel_order="bgr", **red_finder())["int8"]["ap50"] == pytest.approx(1)


def test_refinement_that_stopped_early_is_in_the_terminal_and_on_the_page(monkeypatch, capsys):
    def singular(_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr("yolo2dpu.calibration.recipe.refine", partial(refine, steps=[singular]))
    scored({}, blue_squares(), channel_order="bgr", **red_finder() | {"refine": "yes"})
    out = Path("out")
    assert "refinement stopped early" in capsys.readouterr().err
    assert "refinement stopped early" in " ".join(
        page_warnings(Settings(out=out), load_float(out), Evaluation.read(out))
    )


def test_blank_calibration_images_are_named_by_package(capsys):
    Path("black").mkdir()
    for index in range(3):
        cv2.imwrite(f"black/{index}.png", np.zeros((32, 32, 3), np.uint8))
    settings = red_finder() | {"calib": "black"}
    yolo2dpu.build("quantize", **settings)
    capsys.readouterr()
    yolo2dpu.build("package", **settings)
    said = capsys.readouterr().err
    assert "are blank" in said
    assert "finds nothing" in said
