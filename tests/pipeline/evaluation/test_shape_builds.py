"""A tiny model with masks, from its file to its report, on a set that its own float form has labelled."""

import json
import pickle
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import yolo2dpu
from support import exports, sets
from support.models import pictures
from yolo2dpu.board.model.coco import coco_members
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.pipeline.artifacts.loaders import load_float
from yolo2dpu.pipeline.evaluation.box_rows import from_arrays
from yolo2dpu.pipeline.evaluation.detecting import ImageShard, ModelSet, encoded

PICTURES = pictures(4, (48, 96, 3))
SETTINGS = {"model": "tiny.onnx", "calib": "set", "val": "set", "refine": "no"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of the build, and what its report printed."""
    folder = tmp_path_factory.mktemp("masks")
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        exports.ultralytics("tiny.onnx", task="segment")
        sets.save("set", [(str(number), picture, []) for number, picture in enumerate(PICTURES)])
        network = yolo2dpu.load(yolo2dpu.build("freeze", **SETTINGS), quantized=False, score=0.005)
        annotations = [
            {"image_id": number, "category_id": row["class_index"]} | coco_members(row)
            for number, picture in enumerate(PICTURES)
            for row in network.detect(picture)[:100].as_json()
        ]
        images = [{"id": number, "file_name": f"{number}.png"} for number in range(len(PICTURES))]
        categories = [{"id": index, "name": name} for index, name in enumerate(network.classes)]
        sets.put("set/labels.json", {"images": images, "annotations": annotations, "categories": categories})
        yolo2dpu.build("report", **SETTINGS)
    return SimpleNamespace(folder=folder, out=folder / "out", printed=printed.getvalue())


def test_the_float_model_finds_its_own_masks_and_int8_finds_fewer(built):
    figures = yolo2dpu.figures(built.out)
    assert figures["float"].masks.ap > 0.9  # a few are empty
    assert 0 < figures["int8"].masks.ap < figures["int8"].ap  # random masks are specks, which rounding moves
    assert figures["int8"].keypoints is None


def test_the_summary_and_the_report_show_the_masks_apart_from_the_boxes(built):
    ap = 100 * yolo2dpu.figures(built.out)["int8"].masks.ap
    _, masks_table = built.printed.split("upright boxes")[-1].split("masks", 1)
    assert f"{ap:.2f}" in masks_table
    page = (built.out / "report.html").read_text()
    assert f"<td>{ap:.2f}</td>" in page.split("Accuracy of the masks")[1].split("Accuracy of the upright boxes")[0]
    assert f"{round(ap, 2)}" in (built.out / "report/masks.csv").read_text()


def test_the_quick_check_compares_the_masks(built):
    quantization = json.loads((built.out / "quantize.json").read_text())
    assert quantization["shape_kind"] == "masks"
    assert quantization["shape_agreement"] == pytest.approx(
        yolo2dpu.figures(built.out)["int8"].masks.agreement, abs=0.2
    )


def test_a_worker_that_is_sent_the_model_gives_the_same_masks(built):
    models = pickle.loads(pickle.dumps(ModelSet({"float": load_float(built.out)})))
    with chdir(built.folder):
        files = encoded(ImageSet.read(Path("out/validation.json")).photos)
    with np.load(built.out / "evaluation_boxes.npz") as stored:
        expected = from_arrays("float", stored, "abc")
    assert from_arrays("float", models.detect(ImageShard(0, files)), "abc").masks.rles == expected.masks.rles


def test_fit_goes_by_the_masks(built):
    with chdir(built.folder):
        yolo2dpu.build("fit", fps=1, sizes="64x32", prunes="0", **SETTINGS)
    fit = json.loads((built.out / "fit.json").read_text())
    assert fit["measure"] == "AP by masks"
    assert fit["best"]["score"] == pytest.approx(yolo2dpu.figures(built.out)["int8"].masks.ap)
    assert "keeps only" in " ".join(fit["notes"])
