"""A dashboard on loopback over real analytics, a client for it, and what drives its page in a browser."""

import http.client
import json
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np

from support.camera import as_camera_jpeg
from support.counting import CLASSES, PICTURE, box
from yolo2dpu.board import Detections
from yolo2dpu.board.analytics.analytics import Analytics
from yolo2dpu.board.analytics.rules import read_counting
from yolo2dpu.board.dashboard.sink import DashboardSink
from yolo2dpu.board.events.recorder import Recorder
from yolo2dpu.board.flow import Frame

JPEG = as_camera_jpeg(PICTURE + 60)  # 600x400


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Dashboard:
    """A `DashboardSink` and its analytics, which record in the folder `events`. `settings` are a manifest's."""

    def __init__(self, port=0, title="camera", classes=CLASSES, is_live=True, can_count=True, **settings):
        def open_recorder(_):
            return Recorder("events", "camera", snapshots=settings.get("snapshots", False))

        self.analytics = Analytics(read_counting(settings, 0.3, classes), open_recorder if can_count else None)
        self.restarts = 0
        self.sink = DashboardSink(("127.0.0.1", port), title, self.analytics, lambda: self.restarts, is_live)
        self.url = self.sink.url
        self.port = urlsplit(self.url).port
        self.seconds = 0.0  # of the next frame. They come a tenth of a second apart.
        self._number = 0
        self._is_closed = False

    def show(self, *rows, picture=JPEG):
        """Pass a frame through the analytics to the sink. Each row is a box's corners, score and class index."""
        corners = np.array([row[0] for row in rows], float).reshape(-1, 4)
        scores = np.array([row[1] for row in rows], float)
        found = Detections(corners, scores, np.array([row[2] for row in rows], int), self.analytics.classes)
        self.show_detections(found, picture)

    def show_detections(self, found, picture=JPEG):
        """Pass a frame with these `Detections` through the analytics to the sink."""
        frame = Frame(f"camera/{self._number}", self._number, self.seconds, picture)
        self._number += 1
        self.seconds += 0.1
        self.sink.write(frame, self.analytics(frame, found))

    def drive(self, start, end, label="car"):
        """Show one box that goes straight from a point to another, 10 pixels a frame."""
        for x, y in np.linspace(start, end, 1 + round(np.hypot(*np.subtract(end, start)) / 10)):
            self.show(box(x, y, label))

    def regions(self, kind):
        """The points of each line or zone in force, as one list of numbers, by its name."""
        return {name: np.ravel(points).tolist() for name, points in getattr(self.analytics.rules, kind)}

    def request(self, path, headers=None, body=None, method=None):
        """Make a request with the link's token, by default a POST if it has a body. A header of None is left out."""
        token = urlsplit(self.url).query
        target = path + ("&" if "?" in path else "?") + token if token else path
        given = {name: value for name, value in (headers or {}).items() if value is not None}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), target, body, given)
            response = connection.getresponse()
            return Answer(response.status, response.headers, b"" if path.startswith("/stream") else response.read())

    def update(self, after=None):
        """The JSON and the JPEG of the update that follows another's JSON, or of a page's first."""
        line, _, jpeg = self.request(f"/update?after={after['tag'] if after else ''}").body.partition(b"\n")
        return json.loads(line), jpeg

    def change(self, path, body, headers=None):
        """Post a body as the page would, with `headers` in the place of its own. An object gets the rules' versions."""
        first, _ = self.update()
        own = {"Origin": f"http://127.0.0.1:{self.port}", "Sec-Fetch-Site": "same-origin"}
        own["X-Dashboard-Key"] = first["run"]["key"]
        if isinstance(body, dict):
            body = json.dumps({"versions": first["rules"]["versions"]} | body)
        return self.request(path, own | (headers or {}), body)

    def close(self):
        """End the run, unless that has been done."""
        if not self._is_closed:
            self._is_closed = True
            self.sink.close()
            self.analytics.close()


def pixel_at(page, x, y):
    """Where in the window the point of the picture is that has these fractions."""
    stage = page.locator("#stage").bounding_box()
    return stage["x"] + x * stage["width"], stage["y"] + y * stage["height"]


def drag(page, start, end, release=True):
    """Drag the mouse between two points of the picture."""
    page.mouse.move(*pixel_at(page, *start))
    page.mouse.down()
    page.mouse.move(*pixel_at(page, *end), steps=2)
    if release:
        page.mouse.up()


def swipe(page, start, end):
    """Drag a finger between two points of the picture, through the browser's own handling of touches."""
    session = page.context.new_cdp_session(page)
    path = np.linspace(pixel_at(page, *start), pixel_at(page, *end), 5).tolist()
    for kind, (x, y) in zip(["touchStart"] + 4 * ["touchMove"], path, strict=True):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()


def visit(page, dashboard):
    """Give a dashboard an empty frame, open its page, and wait until that shows the frame."""
    dashboard.show()
    page.goto(dashboard.url)
    page.locator("#frame img").wait_for()


@contextmanager
def answered(page, path="edit"):
    """Wait, after a block, for the answer to the change that it has made the page send."""
    with page.expect_event("requestfinished", lambda request: urlsplit(request.url).path == f"/{path}"):
        yield
