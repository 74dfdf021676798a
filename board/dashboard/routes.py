"""What the dashboard answers at each path, and to whom."""

import re
import select
import socket
from http import HTTPStatus
from typing import Optional

from ..analytics.analytics import Analytics
from .access import is_from_other_origin, is_secret, names_this_machine
from .assets import Assets
from .changes import Changes
from .feed import Feed
from .messages import Refusal, Request, has_body, response, response_head
from .summary import Summary

_KEY_HEADER = "x-dashboard-key"
_LINKED_PATHS = "/", "/stream"  # another site may link to the page, and show the stream in an <img>
_EVENT_ID = re.compile(r"[0-9]{1,18}")
_STREAM_BUFFER_BYTES = 1 << 16  # what the kernel holds for a slow reader of the stream is how far that one lags
_STREAM_TYPE = "multipart/x-mixed-replace; boundary=frame"


class Routes:
    """Admits and answers the dashboard's requests. Any thread may call it.

    token: what every request must give, or None on loopback.
    key: what a change must give as well. Only an update has it, and no page of another origin can read one.
    """

    def __init__(
        self, token: Optional[str], key: str, assets: Assets, analytics: Analytics, summary: Summary, feed: Feed
    ) -> None:
        self._token = token
        self._key = key
        self._assets = assets
        self._analytics = analytics
        self._summary = summary
        self._feed = feed
        self._changes = Changes(analytics)
        self.most_body_bytes = self._changes.most_body_bytes
        self._readers = {
            "/": self._send_page,
            "/update": self._send_update,
            "/stream": self._send_stream,
            "/snapshot": self._send_snapshot,
            "/counts.csv": self._send_counts,
        }

    def admit(self, request: Request) -> None:
        """Raise a Refusal unless the request is one that the dashboard knows, from somebody who may make it."""
        self._require_viewer(request)
        is_change = self._changes.has_path(request.path)
        if not (is_change or request.path in self._readers or request.path in self._assets.files):
            raise Refusal(HTTPStatus.NOT_FOUND, "The dashboard has no such page.")
        method = "POST" if is_change else "GET"
        if request.method != method:
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "This takes a {} request.".format(method))
        is_for_any_origin = request.path in _LINKED_PATHS or request.path in self._assets.files
        if not is_for_any_origin and is_from_other_origin(request.headers):
            raise Refusal(HTTPStatus.FORBIDDEN, "Only the dashboard's own page may ask for this.")
        if is_change:
            self._require_own_page(request)
        elif has_body(request):
            raise Refusal(HTTPStatus.BAD_REQUEST, "A GET request has no body.")

    def answer(self, request: Request, body: bytes, connection: socket.socket) -> None:
        """Carry out a request that was admitted and send the response, or raise a Refusal."""
        if request.path in self._readers:
            self._readers[request.path](request, connection)
        elif request.path in self._assets.files:
            connection.sendall(self._assets.files[request.path])
        else:
            self._changes.carry_out(request.path, body)
            self._feed.announce_change()
            connection.sendall(response(HTTPStatus.OK, "application/json", self._summary.rules.json))

    def forget(self, connection: socket.socket) -> None:
        """Take note that a connection has ended."""
        self._feed.forget(connection)

    def _require_viewer(self, request: Request) -> None:
        """Raise a Refusal unless the request has the token, if there is one, and otherwise a loopback Host.

        The page's style and scripts need no token, which a browser would not add to their addresses.
        """
        if self._token is None:
            if not names_this_machine(request.headers.get("host", "localhost")):
                raise Refusal(HTTPStatus.FORBIDDEN, "Open this page as localhost or 127.0.0.1.")
        elif request.path not in self._assets.files and not is_secret(request.query.get("token", ""), self._token):
            raise Refusal(HTTPStatus.FORBIDDEN, "Open the link that run.py printed, with its token.")

    def _require_own_page(self, request: Request) -> None:
        """Raise a Refusal unless a change names its origin, which has been found to be this one, and has the key."""
        if "origin" not in request.headers or not is_secret(request.headers.get(_KEY_HEADER, ""), self._key):
            raise Refusal(HTTPStatus.FORBIDDEN, "Only the dashboard's own page may change anything. Load it again.")

    def _send_page(self, request: Request, connection: socket.socket) -> None:
        """Send the page's HTML."""
        connection.sendall(self._assets.page)

    def _send_update(self, request: Request, connection: socket.socket) -> None:
        """Send what is new since the update whose tag is the query's `after`."""

        def send(update: bytes) -> None:
            """Send the update as the response's body."""
            connection.sendall(response(HTTPStatus.OK, "application/octet-stream", update))

        self._feed.send_update(request.query.get("after", ""), connection, send)

    def _send_snapshot(self, request: Request, connection: socket.socket) -> None:
        """Send the picture of the event whose id is the query's `event`."""
        event_id = request.query.get("event", "")
        jpeg = self._analytics.snapshot(int(event_id)) if _EVENT_ID.fullmatch(event_id) else None
        if jpeg is None:
            raise Refusal(HTTPStatus.NOT_FOUND, "That event has no snapshot, or has it no longer.")
        connection.sendall(response(HTTPStatus.OK, "image/jpeg", jpeg))

    def _send_counts(self, request: Request, connection: socket.socket) -> None:
        """Send the totals as a CSV file to be saved."""
        content = self._analytics.totals().as_csv().encode()
        headers = ['Content-Disposition: attachment; filename="counts.csv"']
        connection.sendall(response(HTTPStatus.OK, "text/csv; charset=utf-8", content, headers))

    def _send_stream(self, request: Request, connection: socket.socket) -> None:
        """Send each newest frame as Motion JPEG, with its boxes and the regions drawn in, until either side leaves."""
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _STREAM_BUFFER_BYTES)
        connection.sendall(response_head(HTTPStatus.OK, _STREAM_TYPE, ["Connection: close"]) + b"--frame\r\n")
        count = 0
        while not self._feed.is_closed:
            shown = self._feed.frame_after(count)
            if shown is not None:
                count = shown.count
                jpeg = shown.drawn_jpeg(self._analytics.draw)
                header = "Content-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n".format(len(jpeg))
                connection.sendall(header.encode() + jpeg + b"\r\n--frame\r\n")
            elif _has_left(connection):  # with no frames to send, nothing else would free its place
                return


def _has_left(connection: socket.socket) -> bool:
    """Whether the client has closed a connection on which it has nothing more to send."""
    poller = select.poll()  # Python 3.5's select() can claim that there is data after a signal
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0)) and not connection.recv(1)
