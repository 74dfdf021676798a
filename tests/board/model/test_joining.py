"""Joining tiles' boxes, held against the true objects of scenes that a simulated detector has seen tile by tile."""

import pickle

import numpy as np
import pytest

from support.task_heads import SCALE, random_detections, task_model
from yolo2dpu.board import Detections, Tracker
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.model.joining import MAX_JOINED_BOXES, join_tiles
from yolo2dpu.board.model.masks import BoxMask, Masks
from yolo2dpu.board.model.rotated import upright_corners
from yolo2dpu.board.model.suppression import overlaps
from yolo2dpu.board.model.tiling import Tile, Tiling

CLASSES = "ant", "bee"
PAIR = [Tile(0, 0, 600, 400), Tile(400, 0, 1000, 400)]  # they share the columns from 400 to 600


def in_tile(tile, corners, scores, class_indices=None, **columns):
    """Boxes that are given in the picture's pixels, as the decoder gives them for a tile."""
    corners = np.array(corners, float).reshape(-1, 4) - tile[:2] * 2
    class_indices = np.zeros(len(corners), int) if class_indices is None else np.array(class_indices, int)
    return Detections(np.clip(corners, 0, tile.size * 2), np.array(scores, float), class_indices, CLASSES, **columns)


def joined(left, right):
    """The corners and the score of each box joined from the two tiles of PAIR, which are given in the same way."""
    found = [
        in_tile(tile, [box[:4] for box in boxes], [box[4] for box in boxes])
        for tile, boxes in zip(PAIR, (left, right), strict=True)
    ]
    return [(*each.box, each.score) for each in join_tiles(found, PAIR)]


def scene(random, size, count, longest):
    """The corners of up to `count` objects, from 12 pixels to `longest`, of which none hides much of another."""
    objects = np.zeros((0, 4))
    for _ in range(count):
        sides = np.minimum(12 * (longest / 12) ** random.random() * random.uniform(0.7, 1.4, 2), size)
        start = random.uniform(0, size - sides)
        box = np.concatenate([start, start + sides])
        if not (overlaps(box[None], objects) > 0.25).any():
            objects = np.vstack([objects, box])
    return objects


def seen(random, tile, objects, class_indices, error):
    """What a detector finds in a tile: all but slivers, with each side out by up to the share `error` of the box."""
    visible = np.clip(objects, tile[:2] * 2, tile[2:] * 2)
    sides = visible[:, 2:] - visible[:, :2]
    rows = random.permutation(np.flatnonzero(sides.min(axis=1) > 3))
    corners = visible[rows] + np.tile(sides[rows], 2) * random.uniform(-error, error, (len(rows), 4))
    return in_tile(tile, corners, np.sort(random.uniform(0.4, 1, len(rows)))[::-1], class_indices[rows])


def random_case(seed, count, longest, error):
    """A scene's objects with their classes, and the joined boxes, for a random grid and a random shape of picture."""
    random = np.random.default_rng(seed)
    size = [(1920, 1080), (1080, 1920), (1001, 999)][seed % 3]
    tiles = Tiling(*random.integers(1, 6, 2).tolist(), random.uniform(0.1, 0.5)).tiles(size)
    objects = scene(random, np.array(size), count, longest)
    class_indices = random.integers(0, 2, len(objects))
    found = [seen(random, tile, objects, class_indices, error) for tile in tiles]
    return objects, class_indices, join_tiles(found, tiles)


@pytest.mark.parametrize(("count", "longest"), [(120, 30), (40, 300), (6, 1500)])
def test_exact_boxes_join_into_exactly_the_objects(count, longest):
    for seed in range(30):
        objects, class_indices, found = random_case(seed, count, longest, error=0)
        rows = overlaps(objects, found.corners).argmax(axis=1)
        assert sorted(rows) == list(range(len(found))), seed
        np.testing.assert_allclose(found.corners[rows], objects)
        np.testing.assert_array_equal(found.class_indices[rows], class_indices)


@pytest.mark.parametrize(("count", "longest"), [(120, 30), (40, 300), (6, 1500)])
def test_inexact_boxes_give_each_object_once(count, longest):
    for seed in range(30):
        objects, _, found = random_case(seed, count, longest, error=0.04)
        ious = overlaps(objects, found.corners)
        assert sorted(ious.argmax(axis=1)) == list(range(len(found))), seed
        assert ious.max(axis=1).min() > 0.75, seed
        assert (np.diff(found.scores) <= 0).all()
        assert not found.image_indices.any()


def test_an_object_in_the_overlap_keeps_its_better_box():
    assert joined([(480, 10, 500, 30, 0.6)], [(481, 11, 502, 31, 0.8)]) == [(481, 11, 502, 31, 0.8)]


def test_a_cut_box_yields_to_the_whole_one_even_if_it_scores_more():
    assert joined([(420, 10, 600, 90, 0.9)], [(421, 10, 700, 90, 0.5)]) == [(421, 10, 700, 90, 0.9)]


def test_a_fragment_that_was_taken_for_another_class_is_dropped():
    found = [in_tile(PAIR[0], [590, 10, 600, 30], [0.9], [1]), in_tile(PAIR[1], [590, 10, 610, 30], [0.7], [0])]
    assert [(each.label, each.score) for each in join_tiles(found, PAIR)] == [("ant", 0.7)]


def test_a_box_at_the_pictures_own_edge_is_no_fragment():
    assert len(joined([(0, 0, 8, 20, 0.9)], [(990, 390, 1000, 400, 0.8)])) == 2


def test_an_object_that_one_of_two_tiles_misses_is_kept():
    assert joined([], [(480, 10, 500, 30, 0.6)]) == [(480, 10, 500, 30, 0.6)]


def test_neighbours_that_touch_at_a_seam_stay_two():
    first = 300, 10, 500, 90, 0.9
    second = 500, 10, 700, 90, 0.8
    assert joined([first, second], [first, second]) == [first, second]


def test_boxes_that_a_one_to_one_head_gives_on_top_of_each_other_stay_two():
    left = [(480, 10, 520, 90, 0.9), (488, 10, 528, 90, 0.4)]
    right = [(488, 10, 528, 90, 0.8), (480, 10, 520, 90, 0.4)]
    assert joined(left, right) == [left[0], right[0]]


def test_the_weak_boxes_of_an_evaluation_leave_a_strong_one_as_it_is():
    strong = 410, 10, 590, 90, 0.9
    assert joined([strong], [(410, 10, 900, 90, 0.01)]) == [strong]


@pytest.mark.parametrize("score", [0.005, 0.3])
def test_a_piece_under_the_threshold_completes_its_object_as_it_does_in_evaluation(score):
    model = task_model("detect")
    tiles = [Tile(0, 0, 64, 48), Tile(48, 0, 112, 48)]
    outputs = [[np.full(shape, -128, np.int8) for shape in model.shapes] for _ in tiles]
    for (boxes, classes, *_), column, logit in zip(outputs, (5, 2), (32, -32), strict=True):  # 0.88 and 0.12
        boxes[2, column] = 40  # 20 pixels to each side
        classes[2, column, 0] = logit
    found = Decoder(model, score).decode_tiles(outputs, [SCALE] * 4, tiles)
    assert found.corners.tolist() == [[24, 0, 88, 40]]


def test_weak_boxes_that_are_no_pieces_are_left_out():
    found = [in_tile(tile, [480, 10, 500, 30], [0.2]) for tile in PAIR]
    assert len(join_tiles(found, PAIR, score=0.3)) == 0


def test_the_pieces_of_a_slanted_object_join_though_their_boxes_differ():
    assert joined([(100, 0, 600, 230, 0.9)], [(400, 150, 900, 400, 0.8)]) == [(100, 0, 900, 400, 0.9)]


def test_a_picture_smaller_than_its_grid_has_its_object_once():
    tiles = Tiling(4, 3).tiles((2, 1))
    assert len(join_tiles([in_tile(tile, [0, 0, 2, 1], [0.9]) for tile in tiles], tiles)) == 1


def test_the_best_of_too_many_boxes_are_kept_and_the_tracker_takes_them():
    corners = [(x, y, x + 5, y + 5) for x in range(0, 300, 10) for y in range(0, 300, 10)]
    scores = np.linspace(1, 0.5, len(corners))
    found = join_tiles([in_tile(PAIR[0], corners, scores), in_tile(PAIR[1], [], [])], PAIR)
    np.testing.assert_array_equal(found.scores, scores[:MAX_JOINED_BOXES])
    Tracker().update(found, 0)


@pytest.mark.parametrize("task", ["detect", "pose", "segment", "obb"])
def test_tiles_with_no_boxes_give_none(task):
    nothing = random_detections(task)[:0]
    assert join_tiles([nothing, nothing], PAIR) == nothing


def test_each_keypoint_comes_from_the_piece_that_sees_it():
    left = np.array([[[150, 50, 0.6], [600, 50, 0.9], [500, 50, 0.7]]])
    right = np.array([[[0, 50, 0.9], [450, 50, 0.6], [102, 50, 0.8]]])
    found = [
        in_tile(tile, [100, 10, 900, 90], [0.9], keypoints=keypoints)
        for tile, keypoints in zip(PAIR, (left, right), strict=True)
    ]
    assert join_tiles(found, PAIR).keypoints.tolist() == [[[150, 50, 0.6], [850, 50, 0.6], [502, 50, 0.8]]]
    assert right[0, 1, 0] == 450


def test_a_mask_keeps_its_pixels_in_the_picture():
    tiles = [Tile(0, 0, 128, 64), Tile(0, 60, 128, 124)]
    found = random_detections("segment")
    found = found[found.corners[:, 1] > 4]
    expected = [np.pad(mask, ((60, 0), (0, 0))) for mask in found.masks]
    assert any(mask.any() for mask in expected)
    np.testing.assert_array_equal(list(join_tiles([found[:0], found], tiles).masks), expected)


def test_the_masks_of_pieces_make_the_objects():
    rows, columns = np.mgrid[:400, :1000]
    ellipse = np.hypot((columns - 500) / 400, (rows - 200) / 100) < 1
    found = [in_tile(tile, [100, 100, 900, 300], [0.9]) for tile in PAIR]
    for boxes, tile in zip(found, PAIR, strict=True):
        logits = tile.cut(ellipse)[..., None] - 0.5
        boxes.masks = Masks([BoxMask(logits, np.ones(1), boxes.corners[0], tile.size, (0, 0, *tile.size))])
    (whole,) = pickle.loads(pickle.dumps(join_tiles(found, PAIR)))
    np.testing.assert_array_equal(whole.mask, ellipse)
    assert (whole.box_mask.resized((500, 200)).whole() == ellipse[::2, ::2]).mean() > 0.99


def rotated_in_tile(tile, boxes, scores):
    """Rotated boxes that are given in the picture's pixels, as the decoder gives them for a tile."""
    boxes = np.array(boxes, float)
    return in_tile(tile, upright_corners(boxes), scores, rotated=boxes - (*tile[:2], 0, 0, 0))


def test_the_pieces_of_a_rotated_box_make_the_whole():
    angle = 0.3
    along = np.array([np.cos(angle), np.sin(angle)])
    left = rotated_in_tile(PAIR[0], [[*((500, 200) - 100 * along), 400, 30, angle]], [0.9])
    right = rotated_in_tile(PAIR[1], [[*((500, 200) + 100 * along), 30, 400, angle - np.pi / 2]], [0.8])
    found = join_tiles([left, right], PAIR)
    np.testing.assert_allclose(found.corners, upright_corners(np.array([[500, 200, 600, 30, angle]])))
    assert sorted(found.rotated[0, 2:4]) == pytest.approx([30, 600])


def test_rotated_boxes_that_cross_are_two_objects():
    left = rotated_in_tile(PAIR[0], [[500, 200, 120, 10, 0.8]], [0.9])
    right = rotated_in_tile(PAIR[1], [[500, 200, 120, 10, -0.8]], [0.8])
    assert join_tiles([left, right], PAIR).rotated[:, 4].tolist() == [0.8, -0.8]
