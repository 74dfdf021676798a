"""A sink for tests."""

import numpy as np

from yolo2dpu.board.flow import ResumableSink


class Recorder(ResumableSink):
    """Lists all that it is told in `events`, and wants no more after `limit` of them."""

    def __init__(self, limit=np.inf):
        self.events = []
        self.limit = limit

    def write(self, frame, detections):
        self.events.append((frame.number, detections.scores.tolist()))

    def write_unreadable(self, unreadable):
        self.events.append(unreadable)

    def wants_more(self):
        return len(self.events) < self.limit

    def finish(self):
        self.events.append("finished")

    def close(self):
        self.events.append("closed")
