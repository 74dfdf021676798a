"""The live view's places, and its connections that send nothing."""

import socket
import urllib.request
from contextlib import ExitStack, closing

import pytest

from support.board import blank_frame
from yolo2dpu.board.sinks import live_server

WATCH = b"GET /stream HTTP/1.0\r\n\r\n"
OK = b"HTTP/1.0 200"


@pytest.fixture
def server(capfd):
    with closing(live_server.LiveServer(("127.0.0.1", 0), "title")) as server:
        yield server
    assert not capfd.readouterr().err


@pytest.fixture
def connect(server):
    """A function that opens a connection to the server and sends a request on it, by default none."""
    with ExitStack() as stack:

        def connect(request=b""):
            connection = stack.enter_context(socket.create_connection(server.server_address, timeout=10))
            connection.sendall(request)
            return connection

        yield connect


def test_idle_connections_are_closed_and_crowd_nobody_out(server, connect, monkeypatch):
    monkeypatch.setattr(live_server, "_IDLE_SECONDS", 1)
    viewer = connect(WATCH)
    assert viewer.recv(len(OK)) == OK
    idle = [connect() for _ in range(20)]
    assert b"title" in urllib.request.urlopen(server.url).read()
    assert all(connection.recv(1) == b"" for connection in idle)
    server.show(lambda: blank_frame().image)
    assert b"Content-Type: image/jpeg\r\n" in iter(viewer.makefile("rb").readline, b"")


def test_a_seventeenth_viewer_is_turned_away(connect, monkeypatch):
    monkeypatch.setattr(live_server, "_IDLE_SECONDS", 60)
    assert all(connect(WATCH).recv(len(OK)) == OK for _ in range(16))
    assert connect().recv(1) == b""
