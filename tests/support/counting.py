"""Scenes of moving boxes, and the analytics that count in them."""

from itertools import pairwise

import numpy as np

from yolo2dpu.board import Detections
from yolo2dpu.board.analytics.analytics import Analytics
from yolo2dpu.board.analytics.rules import read_counting
from yolo2dpu.board.events.recorder import Recorder
from yolo2dpu.board.flow import Frame

CLASSES = ("car", "person", "bus")
PICTURE = np.zeros((400, 600, 3), np.uint8)
GATE = {"name": "gate", "points": [[0, 0.5], [1, 0.5]]}  # at y = 200
DOOR = {"name": "door", "points": [[0.25, 0.25], [0.75, 0.75]]}  # from 150,100 to 450,300


def box(x, y, label="car", score=0.9, side=80):
    """A square box around a centre, as `Scene.show` takes it."""
    return [x - side / 2, y - side / 2, x + side / 2, y + side / 2], score, CLASSES.index(label)


def boxes(*rows):
    """The `Detections` of what `box` gave."""
    corners = np.array([row[0] for row in rows], float).reshape(-1, 4)
    return Detections(corners, np.array([row[1] for row in rows]), np.array([row[2] for row in rows], int), CLASSES)


class Scene:
    """Analytics with these settings on a live source of 10 frames a second, which records in the folder `events`."""

    def __init__(self, edits=None, **settings):
        counting = read_counting(settings, 0.3, CLASSES)
        self.analytics = Analytics(
            counting, lambda rules: Recorder("events", "camera", snapshots=counting.snapshots), edits
        )
        self.events = []
        self._number = 0

    def show(self, *rows):
        """Pass a frame with these boxes through the analytics, and return the boxes that the sinks would get."""
        frame = Frame(f"camera/{self._number}", self._number, self._number / 10, PICTURE)
        self._number += 1
        shown = self.analytics(frame, boxes(*rows))
        self.events += self.analytics.events
        return shown

    def move(self, *waypoints, step=8, **looks):
        """Show one box that goes straight from each waypoint to the next, `step` pixels a frame."""
        for start, end in pairwise(waypoints):
            for x, y in np.linspace(start, end, 1 + round(np.hypot(*np.subtract(end, start)) / step)):
                self.show(box(x, y, **looks))

    def wait(self, seconds, *rows):
        """Show the same boxes, or none, for that long."""
        for _ in range(round(10 * seconds)):
            self.show(*rows)

    def pause(self, seconds):
        """Let that much time pass with no frame."""
        self._number += round(10 * seconds)

    @property
    def deeds(self):
        """The direction of each crossing so far, and the kind of each other event."""
        return [event.direction or event.kind for event in self.events]
