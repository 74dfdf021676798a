"""The annotated frames in a browser, as Motion JPEG."""

import html
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import ThreadingMixIn
from typing import Any, Callable, Optional

import numpy as np

from ._drawing import as_jpeg
from ._errors import BoardError

_PAGE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{0}</title><body style="margin:0;background:#111;color:#eee;font:16px sans-serif;text-align:center">
<p>{0}</p><img src="/stream" alt="live detections" style="max-width:100%">
"""


class LiveView(ThreadingMixIn, HTTPServer):
    """Frames are drawn and encoded on the viewers' threads, so nobody watching costs nothing."""

    daemon_threads = True

    def __init__(self, address: str, title: str) -> None:
        host, _, port = address.rpartition(":")
        self.page = _PAGE.format(html.escape(title)).encode("utf-8", "replace")
        self.changed = threading.Condition()
        self.draw = None  # type: Optional[Callable[[], np.ndarray]]
        try:
            super().__init__((host or "127.0.0.1", int(port)), _Viewer)
        except (OSError, ValueError, OverflowError) as error:
            raise BoardError("Cannot serve on {} ({}). Give a free PORT or HOST:PORT.".format(address, error)) from None
        self.url = "http://{}:{}/".format(host or "127.0.0.1", self.server_address[1])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def show(self, draw: Callable[[], np.ndarray]) -> None:
        with self.changed:
            self.draw = draw
            self.changed.notify_all()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Viewer(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        assert isinstance(self.server, LiveView)
        if self.path not in ("/", "/stream"):
            self.send_error(404)
            return
        streaming = self.path == "/stream"
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame" if streaming else "text/html")
        self.end_headers()
        with suppress(ConnectionError):
            if streaming:
                self._stream(self.server)
            else:
                self.wfile.write(self.server.page)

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
