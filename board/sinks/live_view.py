"""The annotated frames in a browser, as Motion JPEG."""

import html
import math
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Callable, Dict, Optional, Tuple
from urllib.parse import parse_qs

import numpy as np

from ..errors import BoardError
from ..model.drawing import as_jpeg
from .live_access import is_token, live_view_url, names_this_machine, token_for

_MOST_CONNECTIONS = 16
_IDLE_SECONDS = 5  # to send a request in
_STALLED_SECONDS = 30  # for a viewer that has stopped reading
_PAGE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,"><title>{0}</title>
<body style="margin:0;background:#111;color:#eee;font:16px sans-serif;text-align:center">
<p style="overflow-wrap:anywhere">{0}</p><img src="/stream{1}" alt="live detections" style="max-width:100%">
"""


class LiveView(ThreadingTCPServer):  # HTTPServer would wait for a DNS that a board seldom has
    """Frames are drawn and encoded on the viewers' threads, so nobody watching costs nothing."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 2 * _MOST_CONNECTIONS

    def __init__(self, address: Tuple[str, int], title: str) -> None:
        self.token = token_for(address[0])
        query = "?token=" + self.token if self.token else ""
        self.page = _PAGE.format(html.escape(title), query).encode("utf-8", "replace")
        self.changed = threading.Condition()
        self.draw = None  # type: Optional[Callable[[], np.ndarray]]
        self._lock = threading.Lock()
        self._deadlines = {}  # type: Dict[socket.socket, float]  # for each open connection, to send its request
        try:
            super().__init__(address, _Viewer)
        except (OSError, ValueError, TypeError) as error:
            message = "Cannot serve on {}:{} ({}). Give a free PORT or HOST:PORT."
            raise BoardError(message.format(address[0], address[1], error)) from None
        self.url = live_view_url((address[0], self.server_address[1]))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """When all places are taken, the longest idle connection gives up its own."""
        with self._lock:
            if len(self._deadlines) >= _MOST_CONNECTIONS:
                oldest = min(self._deadlines, key=self._deadlines.__getitem__)
                if self._deadlines[oldest] == math.inf:
                    return False
                self._hang_up(oldest)
            self._deadlines[request] = time.monotonic() + _IDLE_SECONDS
        return True

    def keep(self, connection: socket.socket) -> None:
        with self._lock:
            if connection in self._deadlines:
                self._deadlines[connection] = math.inf

    def service_actions(self) -> None:
        """Called twice a second. A timeout on the socket would not end a request that trickles in."""
        with self._lock:
            for connection, deadline in list(self._deadlines.items()):
                if deadline < time.monotonic():
                    self._hang_up(connection)

    def _hang_up(self, connection: socket.socket) -> None:
        del self._deadlines[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)  # which wakes its thread

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._deadlines.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # a viewer that goes away is no fault
            super().handle_error(request, client_address)

    def show(self, draw: Callable[[], np.ndarray]) -> None:
        with self.changed:
            self.draw = draw
            self.changed.notify_all()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Viewer(BaseHTTPRequestHandler):
    timeout = _STALLED_SECONDS

    def do_GET(self) -> None:
        assert isinstance(self.server, LiveView)
        path, _, query = self.path.partition("?")
        refusal = self._refusal(self.server.token, query)
        if refusal:
            self.send_error(403, refusal)
            return
        if path not in ("/", "/stream"):
            self.send_error(404)
            return
        self.server.keep(self.connection)
        streaming = path == "/stream"
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame" if streaming else "text/html")
        self.end_headers()
        if streaming:
            self._stream(self.server)
        else:
            self.wfile.write(self.server.page)

    def _refusal(self, token: Optional[str], query: str) -> Optional[str]:
        if token:
            given = parse_qs(query).get("token", [""])[0]
            return None if is_token(given, token) else "Open the link that run.py printed, with its token"
        hosts = self.headers.get_all("Host", [])
        return None if all(map(names_this_machine, hosts)) else "Open this page as localhost or 127.0.0.1"

    def _stream(self, view: LiveView) -> None:
        shown = None
        self.wfile.write(b"--frame\r\n")
        while True:
            with view.changed:
                while view.draw is shown:
                    view.changed.wait()
                shown = view.draw
            assert shown is not None
            jpeg = as_jpeg(shown(), 75)
            header = "Content-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n".format(len(jpeg))
            self.wfile.write(header.encode() + jpeg + b"\r\n--frame\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass
