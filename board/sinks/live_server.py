"""The live view's web server: one page, and a stream of pictures as Motion JPEG."""

import html
import math
import socket
import sys
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Callable, Dict, Optional
from urllib.parse import parse_qs

import numpy as np

from ..errors import BoardError
from ..model.drawing import as_jpeg
from .live_access import Address, is_token, live_view_url, names_this_machine, token_for, token_query

_MOST_CONNECTIONS = 16
_IDLE_SECONDS = 5  # to send a request in
_STALLED_SECONDS = 30  # for a viewer that has stopped reading
_JPEG_QUALITY = 75
_PAGE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,"><title>{0}</title>
<body style="margin:0;background:#111;color:#eee;font:16px sans-serif;text-align:center">
<p style="overflow-wrap:anywhere">{0}</p><img src="/stream{1}" alt="live detections" style="max-width:100%">
"""


class LiveServer(ThreadingTCPServer):  # HTTPServer would wait for a DNS that a board seldom has
    """Serves the picture that was last given to `show`, from a thread of its own, until it is closed.

    Pictures are drawn and encoded on the viewers' threads, so they cost nothing while nobody watches.
    """

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 2 * _MOST_CONNECTIONS

    def __init__(self, address: Address, title: str) -> None:
        host, port = address
        self.token = token_for(host)
        self.page = _PAGE.format(html.escape(title), token_query(self.token)).encode("utf-8", "replace")
        self.changed = threading.Condition()
        self.draw = None  # type: Optional[Callable[[], np.ndarray]]
        self._lock = threading.Lock()
        self._deadlines = {}  # type: Dict[socket.socket, float]  # for each open connection, to send its request
        try:
            super().__init__(address, _Viewer)
        except (OSError, ValueError, TypeError) as error:
            message = "Cannot serve on {}:{} ({}). Give a free PORT or HOST:PORT."
            raise BoardError(message.format(host, port, error)) from None
        bound_port = self.server_address[1]  # the system chooses one for port 0
        self.url = live_view_url((host, bound_port))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Admit a new connection if there is a place. When all are taken, the longest idle one gives up its own."""
        with self._lock:
            if len(self._deadlines) >= _MOST_CONNECTIONS:
                oldest = min(self._deadlines, key=self._deadlines.__getitem__)
                if self._deadlines[oldest] == math.inf:
                    return False
                self._hang_up(oldest)
            self._deadlines[request] = time.monotonic() + _IDLE_SECONDS
        return True

    def keep(self, connection: socket.socket) -> None:
        """Lift the deadline of a connection that has sent a valid request."""
        with self._lock:
            if connection in self._deadlines:
                self._deadlines[connection] = math.inf

    def service_actions(self) -> None:
        """Hang up on connections that are past their deadlines. The base class calls this twice a second.

        A timeout on the socket would not end a request that trickles in.
        """
        with self._lock:
            for connection, deadline in list(self._deadlines.items()):
                if deadline < time.monotonic():
                    self._hang_up(connection)

    def _hang_up(self, connection: socket.socket) -> None:
        """Free a connection's place and end it. The caller holds the lock."""
        del self._deadlines[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)  # which wakes its thread

    def shutdown_request(self, request: Any) -> None:
        """Free the place of a connection that has been served, and close it."""
        with self._lock:
            self._deadlines.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print the error of a viewer's thread, unless the viewer merely went away."""
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)

    def show(self, draw: Callable[[], np.ndarray]) -> None:
        """Make the BGR image that `draw` returns the newest picture, and wake the viewers."""
        with self.changed:
            self.draw = draw
            self.changed.notify_all()

    def close(self) -> None:
        """Stop serving, and free the port."""
        self.shutdown()
        self.server_close()


class _Viewer(BaseHTTPRequestHandler):
    """One connection to a `LiveServer`."""

    timeout = _STALLED_SECONDS

    def do_GET(self) -> None:
        """Answer / with the page and /stream with the pictures, if the viewer may watch."""
        assert isinstance(self.server, LiveServer)
        path, _, query = self.path.partition("?")
        refusal = self._refusal(self.server.token, query)
        if refusal:
            self.send_error(HTTPStatus.FORBIDDEN, refusal)
            return
        if path not in ("/", "/stream"):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.server.keep(self.connection)
        streaming = path == "/stream"
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame" if streaming else "text/html")
        self.end_headers()
        if streaming:
            self._stream(self.server)
        else:
            self.wfile.write(self.server.page)

    def _refusal(self, token: Optional[str], query: str) -> Optional[str]:
        """Why the request is refused, or None. It needs the token if there is one, and otherwise a loopback Host."""
        if token:
            given = parse_qs(query).get("token", [""])[0]
            return None if is_token(given, token) else "Open the link that run.py printed, with its token"
        hosts = self.headers.get_all("Host", [])
        return None if all(map(names_this_machine, hosts)) else "Open this page as localhost or 127.0.0.1"

    def _stream(self, server: LiveServer) -> None:
        """Send the newest picture whenever there is a new one, until the viewer goes away."""
        shown = None
        self.wfile.write(b"--frame\r\n")
        while True:
            with server.changed:
                while server.draw is shown:
                    server.changed.wait()
                shown = server.draw
            assert shown is not None
            jpeg = as_jpeg(shown(), _JPEG_QUALITY)
            header = "Content-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n".format(len(jpeg))
            self.wfile.write(header.encode() + jpeg + b"\r\n--frame\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, where the base class would print a line for each request."""
