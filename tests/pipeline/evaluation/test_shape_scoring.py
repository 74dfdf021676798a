"""The scores of keypoints, masks and rotated boxes, against pycocotools on the same files and against known values."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yolo2dpu
from support import sets
from support.labels import read
from support.task_heads import random_detections
from yolo2dpu import UserError
from yolo2dpu.board.model.coco import coco_members
from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.rotated import upright_corners, vertices
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.pipeline.evaluation.board_results import read_board_results
from yolo2dpu.pipeline.evaluation.box_rows import as_arrays, from_arrays
from yolo2dpu.pipeline.evaluation.judging import judge
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator, to_be_scored
from yolo2dpu.pipeline.evaluation.shape_scoring import shape_agreement
from yolo2dpu.pipeline.evaluation.summary import summarize
from yolo2dpu.pipeline.settings import Settings

WIDTH = 128
HEIGHT = 64
PICTURES = 4
KINDS = {"pose": "keypoints", "segment": "masks", "obb": "rotated"}


@pytest.fixture(autouse=True)
def pictures():
    sets.save("set", [(str(number), np.zeros((HEIGHT, WIDTH, 3), np.uint8), []) for number in range(PICTURES)])


def found_by(task):
    """A model's random results on all the pictures."""
    return Detections.of_images([random_detections(task, seed=number) for number in range(PICTURES)])


def as_results(found):
    rows = zip(found.image_indices.tolist(), found.as_json(), strict=True)
    return [
        {"image_id": image, "category_id": row["class_index"] + 1, "score": row["score"]} | coco_members(row)
        for image, row in rows
    ]


def put_labels(annotations):
    images = [{"id": n, "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT} for n in range(PICTURES)]
    numbered = [{"id": n, "iscrowd": 0, "area": 300} | each for n, each in enumerate(annotations, 1)]
    categories = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    sets.put("set/labels.json", {"images": images, "annotations": numbered, "categories": categories})


def by_pycocotools(kind):
    truth = COCO("set/labels.json")
    evaluation = COCOeval(truth, truth.loadRes("results.json"), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:2]


def board_figures():
    yolo2dpu.build("evaluate", val="set", detections="results.json")
    return yolo2dpu.figures()["board"]


def evaluated(kind, in_float, in_int8):
    sample = read(shape_kind=kind)
    labels = CocoEvaluator.from_labels(sample, "ab") if sample.categories else None
    return summarize({"float": in_float, "int8": in_int8}, sample, labels)


@pytest.mark.parametrize("has_boxes", [True, False])
def test_a_boards_keypoints_score_as_by_pycocotools(has_boxes):
    random = np.random.default_rng(0)
    results = as_results(found_by("pose"))
    annotations = []
    for index, result in enumerate(results[::2]):
        points = np.reshape(result["keypoints"], (17, 3)) + random.normal(0, 1, (17, 3))
        points[:, 2] = random.integers(0, 3, 17) * (index % 5 > 0)
        labelled = {"keypoints": points.ravel().tolist(), "num_keypoints": int(np.count_nonzero(points[:, 2]))}
        annotations.append(result | labelled | {"iscrowd": int(index % 7 == 0)})
    put_labels(annotations)
    sets.put("results.json", [{k: v for k, v in each.items() if has_boxes or k != "bbox"} for each in results])
    scores = board_figures().keypoints
    assert (scores.ap, scores.ap50) == pytest.approx(by_pycocotools("keypoints"))
    assert 0.1 < scores.ap < scores.ap50 < 1


def test_a_boards_masks_score_as_by_pycocotools():
    results = as_results(found_by("segment"))
    annotations = []
    for index, result in enumerate(results[::2]):
        left, top, width, height = result["bbox"]
        polygon = [left, top, left + width, top, left + width, top + height, left, top + 0.8 * height]
        shifted = coco_masks.encode(np.asfortranarray(np.roll(coco_masks.decode(result["segmentation"]), 1, axis=1)))
        mask = [polygon] if index % 3 == 0 else shifted | {"counts": shifted["counts"].decode()}
        if coco_masks.area(shifted):
            annotations.append(result | {"segmentation": mask, "iscrowd": int(index % 7 == 1)})
    put_labels(annotations)
    sets.put("results.json", results)
    scores = board_figures().masks
    assert (scores.ap, scores.ap50) == pytest.approx(by_pycocotools("segm"))
    assert 0.05 < scores.ap < scores.ap50 < 1


def test_an_object_that_has_only_a_box_is_neither_found_nor_missed():
    found = found_by("segment")
    found = found[np.array([mask.any() for mask in found.masks])]
    put_labels([each | ({"segmentation": []} if n % 2 else {}) for n, each in enumerate(as_results(found))])
    assert evaluated("masks", found, found).results["int8"].masks.ap == pytest.approx(1)


def test_a_box_without_a_mask_may_reach_far_beyond_its_picture():
    found = found_by("segment")
    found = found[np.array([mask.any() for mask in found.masks])]
    results = as_results(found)
    put_labels([*results[1:], results[0] | {"segmentation": [], "bbox": [-1e9, -1e9, 2e9, 2e9]}])
    assert evaluated("masks", found, found).results["int8"].masks.ap == pytest.approx(1)


@pytest.mark.parametrize("task", KINDS)
def test_json_lines_give_the_shapes_that_were_written(task):
    found = found_by(task)
    lines = [json.dumps({"image": f"{n}.png", "detections": found.on_image(n).as_json()}) for n in range(PICTURES)]
    sets.put("results.jsonl", "\n".join(lines))
    again = read_board_results(Path("results.jsonl"), read(), "ab")
    np.testing.assert_allclose(getattr(again, KINDS[task]), getattr(found, KINDS[task]), atol=0.01)


def test_results_whose_masks_are_polygons_are_scored_by_their_boxes():
    results = as_results(found_by("detect"))
    put_labels(results)
    sets.put("results.json", [each | {"segmentation": [[1, 1, 9, 1, 9, 9]]} for each in results])
    figures = board_figures()
    assert figures.ap > 0.9
    assert figures.masks is None


@pytest.mark.parametrize(
    ("task", "damage"),
    [
        ("obb", {"rotated": [5, 5, 1e200, 1e200, 0]}),
        ("obb", {"rotated": [5, 5, 9, 9]}),
        ("pose", {"keypoints": [1e300] * 51}),
        ("pose", {"keypoints": [1, 2, 1]}),
        ("segment", {"segmentation": []}),
    ],
)
def test_a_result_with_a_damaged_shape_is_refused(task, damage):
    first, second, *_ = as_results(found_by(task))
    put_labels([first])
    sets.put("results.json", [first, second | damage])
    with pytest.raises(UserError, match="is neither COCO results nor"):
        read_board_results(Path("results.json"), read(), "ab")


def test_masks_of_another_size_than_their_picture_are_refused():
    sets.put("results.json", as_results(random_detections("segment", size=(64, 32))))
    put_labels(as_results(found_by("detect")))
    with pytest.raises(UserError, match=r"a mask of 64x32 for .*0.png, which is 128x64"):
        board_figures()


@pytest.mark.parametrize("task", KINDS)
def test_shapes_survive_being_stored_in_shards(task):
    found = found_by(task)
    shards = [as_arrays("int8", part) for part in (found[:5], found[:0], found[5:])]
    again = from_arrays("int8", {key: np.concatenate([each[key] for each in shards]) for key in shards[0]}, "ab")
    np.testing.assert_allclose(getattr(again, KINDS[task]), getattr(found, KINDS[task]), atol=0.01)


def test_only_the_best_hundred_masks_of_a_picture_are_kept_but_every_plain_box():
    rows = np.zeros(150, int)
    assert len(to_be_scored(found_by("segment")[rows])) == 100
    assert len(to_be_scored(found_by("detect")[rows])) == 150


@pytest.mark.parametrize("task", KINDS)
def test_a_model_agrees_wholly_with_itself(task):
    assert shape_agreement(found_by(task), found_by(task), PICTURES) == pytest.approx(1)


def test_four_keypoints_have_a_sigma_of_a_quarter_and_a_hidden_one_does_not_count():
    box = Detections(np.array([[0.0, 0, 20, 50]]), np.ones(1), np.zeros(1, int), "a")
    reference = box.replace(keypoints=np.array([[[5, 5, 0.9], [9, 9, 0.9], [9, 30, 0.9], [1, 1, 0.1]]]))
    distance = np.sqrt(-np.log(0.72) * 2 * (0.53 * 20 * 50) * (2 / 4) ** 2)  # at which OKS is 0.72
    moved = reference.keypoints + np.array([distance, 0, 0])
    moved[0, 3, 0] = 500
    assert shape_agreement(reference, box.replace(keypoints=moved), 1) == pytest.approx(0.5)  # 0.5 to 0.7 of ten


def slanted(angle):
    """A long box on each picture. Its upright box is the same at `angle` and at its negative."""
    rotated = np.tile([64, 32, 60, 8, angle], (PICTURES, 1))
    zeros = np.zeros(PICTURES, int)
    return Detections(upright_corners(rotated), zeros + 0.9, zeros, "ab", np.arange(PICTURES), rotated=rotated)


def test_rotated_boxes_are_scored_by_their_angle_and_not_by_their_upright_boxes():
    sets.put("set/classes.txt", "a\nb\n")
    fractions = vertices(slanted(0.6).rotated)[0] / (WIDTH, HEIGHT)
    for number in range(PICTURES):
        sets.put(f"set/{number}.txt", "0 " + " ".join(map(str, fractions.ravel())))
    evaluation = evaluated("rotated", slanted(0.6), slanted(-0.6))
    int8 = evaluation.results["int8"]
    assert (int8.ap, int8.agreement, evaluation.results["float"].rotated.ap) == pytest.approx((1, 1, 1))
    assert (int8.rotated.ap, int8.rotated.agreement) == (0, 0)
    verdict = judge(evaluation, [], Settings())
    assert verdict.culprit == "quantization"
    assert "The rotated boxes of float and int8 agree 0%" in verdict.text


@pytest.mark.parametrize(("task", "kind"), KINDS.items())
def test_labels_of_boxes_alone_give_the_boxes_an_ap_and_the_shapes_an_agreement(task, kind):
    found = found_by(task)
    put_labels(as_results(found.replace(**{kind: None})))
    int8 = evaluated(kind, found, found).results["int8"]
    assert int8.ap > 0.9
    assert getattr(int8, kind).ap is None
    assert getattr(int8, kind).agreement == pytest.approx(1)


def test_keypoints_in_another_order_than_the_labels_are_the_float_models_fault():
    found = found_by("pose")
    put_labels(as_results(found.replace(keypoints=found.keypoints[:, ::-1])))
    diagnosis = judge(evaluated("keypoints", found, found), [], Settings())
    assert diagnosis.culprit == "float model"
    assert "in the same order" in diagnosis.next_step


def test_the_verdict_is_mixed_if_only_the_keypoints_differ():
    found = found_by("pose")
    moved = found.keypoints.copy()
    moved[::3] += 50
    sample = ImageSet("set", read().entries, {}, [])
    evaluation = summarize({"float": found, "int8": found.replace(keypoints=moved)}, sample, None)
    summary = judge(evaluation, [], Settings())
    assert summary.tone == "mixed"
    assert "its keypoints clearly differ" in summary.headline
