"""Keypoints, masks and rotated boxes on the dashboard's page, in a real browser, and what they cost the board."""

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.dashboard import visit
from support.task_heads import random_detections
from yolo2dpu.board import Detections
from yolo2dpu.board.model.masks import BoxMask

SIZE = 600, 400
BOX = Detections(np.array([[100.0, 50, 400, 350]]), np.array([0.9]), np.array([0]), "ab")
# The middle of each element that a selector finds, and its width and height, in the picture's pixels.
PLACES = """selector => {
  const picture = document.querySelector("#frame img").getBoundingClientRect();
  return [...document.querySelectorAll(selector)].map(each => each.getBoundingClientRect()).map(area => [
    area.x + area.width / 2 - picture.x, area.y + area.height / 2 - picture.y, area.width, area.height,
  ].map(pixels => pixels * 600 / picture.width));
}"""


def shown(page, serve, found, selector):
    """Show a frame with these results, and give the places of the elements that a selector finds."""
    dashboard = serve(classes=("a", "b"), can_count=False)
    visit(page, dashboard)
    dashboard.show_detections(found)
    page.locator(selector).first.wait_for()
    return np.array(page.evaluate(PLACES, selector))


@pytest.mark.parametrize(("count", "limbs"), [(17, 17), (5, 0)])
def test_visible_keypoints_are_drawn_in_place_and_only_cocos_are_joined(page, serve, count, limbs):
    keypoints = np.random.default_rng(0).uniform((100, 50, 0.6), (400, 350, 1), (1, count, 3))
    keypoints[0, 0, 2] = 0.4  # the nose, which has two of the 19 lines
    places = shown(page, serve, BOX.replace(keypoints=keypoints), ".keypoint")
    assert places[:, :2] == pytest.approx(keypoints[0, 1:, :2], abs=1)
    assert page.locator(".limbs").get_attribute("d").count("L") == limbs


def test_a_rotated_box_is_drawn_in_place_of_the_upright_one(page, serve):
    found = BOX.replace(rotated=np.array([[250, 200, 200, 40, np.pi / 2]]))
    assert shown(page, serve, found, ".rotated")[0] == pytest.approx([250, 200, 40, 200], abs=3)
    expect(page.locator(".box")).to_have_count(0)


def test_a_mask_tints_its_own_pixels(page, serve):
    found = random_detections("segment", SIZE)
    found = found[np.argsort([-mask.sum() for mask in found.masks])[:1]]
    shown(page, serve, found, ".mask")
    page.evaluate("document.querySelectorAll('.box, .label').forEach(each => each.remove())")
    screenshot = cv2.imdecode(np.frombuffer(page.locator("#frame img").screenshot(), np.uint8), cv2.IMREAD_COLOR)
    is_tinted = cv2.resize(screenshot, SIZE).max(axis=2) > 110  # halfway from the picture's 60 to a tint's 158
    mask = found.masks[0]
    assert (is_tinted & mask).sum() / (is_tinted | mask).sum() > 0.85


def test_masks_are_made_only_for_a_viewer_and_once_for_all(serve, monkeypatch):
    made = []
    inside = BoxMask.inside
    monkeypatch.setattr(BoxMask, "inside", lambda mask: made.append(mask) or inside(mask))
    dashboard = serve(classes=("a", "b"), can_count=False)
    for seed in range(3):
        dashboard.show_detections(random_detections("segment", SIZE, seed)[:4])
    assert not made
    for _ in range(2):
        assert len(dashboard.update()[0]["frame"]["masks"]) == 4
    assert len(made) == 4
