"""The sink that shows a run in a browser."""

import time
from contextlib import suppress
from typing import Callable

from ..addresses import without_secrets
from ..analytics.analytics import Analytics
from ..flow import Frame, ResumableSink
from ..model.detections import Detections
from ..model.keypoints import COCO_KEYPOINTS, SKELETON
from ..sinks.progress import note
from .access import Address, dashboard_url, new_secret, token_for
from .assets import Assets
from .feed import FAILED, FINISHED, Feed
from .routes import Routes
from .server import Server
from .summary import Summary

_NAP_SECONDS = 0.2  # a signal that another thread receives does not end the main thread's sleep


class DashboardSink(ResumableSink):
    """Serves the dashboard at `address`, and prints its link, which is also `url`.

    restarts: gives the number of the DPU's restarts so far. The server's threads call it.
    is_live: whether the frames' times are the monotonic clock's, as a camera's are.
    """

    def __init__(
        self, address: Address, title: str, analytics: Analytics, restarts: Callable[[], int], is_live: bool
    ) -> None:
        host, _ = address
        title = without_secrets(title)
        key = new_secret()
        assets = Assets(title)
        summary = Summary(analytics)
        facts = {
            "title": title,
            "isLive": is_live,
            "classes": list(analytics.classes),
            "canCount": analytics.can_count,
            "trigger": analytics.trigger,
            "skeletons": {COCO_KEYPOINTS: SKELETON},  # by the number of keypoints
            "key": key,
            "release": assets.digest,
        }
        self._feed = Feed(facts, summary, restarts)
        self._server = Server(address, Routes(token_for(host), key, assets, analytics, summary, self._feed))
        self.url = dashboard_url((host, self._server.port))
        note("Dashboard at " + self.url)

    def write(self, frame: Frame, detections: Detections) -> None:
        """Offer the frame to the viewers. No work is done on it unless somebody is watching."""
        self._feed.put(frame, detections)

    def finish(self) -> None:
        """Mark the last frame as that of a finished run."""
        self._feed.end(FINISHED)

    def fail(self, message: str) -> None:
        """Tell the viewers why the run has ended. Call it before `close`."""
        self._feed.end(FAILED, without_secrets(message))

    def linger(self) -> None:
        """Keep serving after a finished run, until Ctrl-C or another signal that raises KeyboardInterrupt."""
        with suppress(KeyboardInterrupt):
            note("Finished. The dashboard stays up until you press Ctrl-C.")
            while True:
                time.sleep(_NAP_SECONDS)

    def close(self) -> None:
        """Tell the viewers that the run was stopped, unless it has ended otherwise, and stop serving."""
        try:
            self._feed.close()
        finally:
            self._server.close()
