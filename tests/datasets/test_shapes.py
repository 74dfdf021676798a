"""Keypoints and masks in the labels: read when they are asked for, and placed in the upright picture's pixels."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from support import sets
from support.labels import read
from yolo2dpu import UserError
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.labels.base import ObjectShape, PictureLabels
from yolo2dpu.datasets.labels.coco_shapes import read_segmentation
from yolo2dpu.datasets.stretching import stretched_labels

TRIANGLE = [6, 4, 30, 4, 6, 20]


@pytest.fixture(autouse=True)
def picture():
    """One picture of 60x40."""
    sets.save("set", [("a", np.zeros((40, 60, 3), np.uint8), [])])


def put_coco(*objects, path="set/labels.json", file_name="a.png"):
    """Write a COCO file with a cat on the picture for each set of further fields."""
    annotations = [
        {"image_id": 1, "category_id": 1, "bbox": [6 + index, 4, 24, 16]} | fields  # a repeated box would be dropped
        for index, fields in enumerate(objects)
    ]
    images = [{"id": 1, "file_name": file_name, "width": 60, "height": 40}]
    sets.put(path, {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cat"}]})


def shapes(kind, **options):
    """The picture's shapes, after they have been through a manifest."""
    read(shape_kind=kind, **options).write(Path("validation.json"))
    return ImageSet.read(Path("validation.json")).entries[0].shapes


def rle_of(mask):
    encoded = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


@pytest.mark.parametrize(
    ("layout", "points"),
    [
        ("kpt_shape: [2, 3]", "0.5 0.25 2 0.4 0.5 0"),
        ("kpt_shape: [2, 3]", "0.5 0.25 1 0 0 0 0.9"),
        ("", "0.5 0.25 2 0 0 0"),
        ("kpt_shape: [2, 2]", "0.5 0.25 0 0"),
        ("kpt_shape: [2, 2]", "0.5 0.25 -1 -1"),
    ],
)
def test_a_yolo_pose_has_its_keypoints_in_pixels_and_the_hidden_one_unlabelled(layout, points):
    sets.put("set/data.yaml", f"val: .\nnames: [cat]\n{layout}\n")
    sets.put("set/a.txt", f"0 0.5 0.5 0.6 0.6 {points}\n0 0.2 0.2 0.1 0.1\n")
    pose, bare = shapes("keypoints")
    assert pose.keypoints[:3] == [30, 10, 1]
    assert pose.keypoints[5:] == [0]
    assert bare == ObjectShape()


def test_yolo_keypoints_in_pixels_are_refused():
    sets.put("set/a.txt", "0 0.5 0.5 0.6 0.6 30 10 2\n")
    with pytest.raises(UserError, match="line 1: a keypoint is not in fractions"):
        shapes("keypoints")


def test_a_yolo_polygon_is_kept_in_pixels():
    sets.put("set/a.txt", "0 0.2 0.2 0.1 0.1\n1 0.1 0.1 0.5 0.1 0.1 0.5\n")
    assert shapes("masks") == (ObjectShape(), ObjectShape(polygons=[TRIANGLE]))


def test_a_yolo_polygon_that_is_too_long_to_fill_is_refused():
    sets.put("set/a.txt", "0" + " 0.1 0.1 0.9 0.8" * 200)
    with pytest.raises(UserError, match="line 1: the polygon is over 200 times as long"):
        shapes("masks")


def test_coco_masks_are_read_from_polygons_and_from_both_forms_of_rle():
    mask = np.zeros((40, 60))
    mask[:, 2:5] = 1
    runs = {"size": [40, 60], "counts": [80, 120, 2200]}
    put_coco({"segmentation": [TRIANGLE, [1, 1, 2, 2]]}, {"segmentation": runs}, {"segmentation": rle_of(mask)}, {})
    assert shapes("masks") == (
        ObjectShape(polygons=[TRIANGLE]),
        ObjectShape(rle=rle_of(mask)),
        ObjectShape(rle=rle_of(mask)),
        ObjectShape(),
    )


def test_any_rle_that_pycocotools_writes_is_accepted():
    random = np.random.default_rng(0)
    for share in 0, 0.001, 0.05, 0.5, 1:
        rle = rle_of(random.random((150, 90)) < share)
        assert read_segmentation({"segmentation": rle}).rle == rle


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("keypoints", {"keypoints": [1, 2]}),
        ("masks", {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}),
        ("masks", {"segmentation": [[1, 2, 3, 4, 5, 1e9]]}),
        ("masks", {"segmentation": {"size": [40, 60], "counts": [80, 120]}}),
        ("masks", {"segmentation": {"size": [40, 60], "counts": [2500, -100]}}),
        ("masks", {"segmentation": {"size": [40, 60], "counts": "123"}}),
        ("masks", {"segmentation": {"size": [40, 60], "counts": "T3Xo0Pi0\\`ooooO"}}),  # -500 in seven characters
        ("masks", {"segmentation": [[-1e5, 0, 1e5, 1] * 2000]}),
    ],
)
def test_a_malformed_shape_is_refused_only_if_it_is_wanted(kind, fields):
    put_coco(fields)
    assert shapes(None) == ()
    with pytest.raises(UserError, match="json: this entry is not as COCO's format has it"):
        shapes(kind)


def test_a_pose_model_gets_the_keypoints_beside_the_instances_unless_a_file_is_named():
    put_coco({}, {}, path="set/annotations/instances_val.json")
    put_coco({"keypoints": [7, 8, 2], "area": 90}, path="set/annotations/person_keypoints_val.json")
    assert shapes("keypoints") == (ObjectShape(keypoints=[7, 8, 2], area=90),)
    assert len(shapes("keypoints", labels="set/annotations/instances_val.json")) == 2
    assert len(read().entries[0].boxes) == 2


def test_a_file_of_keypoints_alone_is_found():
    put_coco({"keypoints": [7, 8, 2]}, path="set/annotations/person_keypoints_val.json")
    assert shapes("keypoints") == (ObjectShape(keypoints=[7, 8, 2]),)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_shapes_that_ignored_exif_are_turned_onto_their_object(orientation):
    Path("set/a.png").unlink()
    stored = np.zeros((40, 60), np.uint8)
    stored[8:16, 8:24] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save("set/a.jpg", exif=exif, quality=100)
    corners = [8, 8, 24, 8, 24, 16, 8, 16]
    objects = {"segmentation": [corners], "keypoints": [16, 12, 2]}, {"segmentation": rle_of(stored > 0)}
    put_coco(*objects, file_name="a.jpg")
    white = read().photos[0].pixels()[..., 0] > 128
    by_polygon, by_rle = shapes("masks")
    assert by_rle.rle == rle_of(white)
    assert (coco_masks.decode(coco_masks.frPyObjects(by_polygon.polygons, 60, 40))[..., 0] == white).all()
    middle = np.argwhere(white).mean(axis=0)[::-1] + 0.5
    assert shapes("keypoints")[0].keypoints == pytest.approx([*middle, 2])


def test_shapes_on_a_stored_frame_become_fractions_with_their_boxes():
    put_coco({})
    labels = PictureLabels("a", read().entries[0].boxes, (60, 40), shapes=[ObjectShape([30, 10, 2], area=600)])
    (shape,) = stretched_labels({"a": labels}, {"a": (60, 40)})["a"].shapes
    assert shape == ObjectShape([0.5, 0.25, 2], [], area=0.25)
