"""Who may watch the live view: on loopback any program of this machine, and elsewhere whoever has the token."""

import binascii
import hmac
import ipaddress
import os
import re
import socket
from typing import Optional, Tuple

from ..errors import BoardError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_this_machine(host_header: str) -> bool:
    """Whether a request's Host is a loopback one. A web page that rebinds its name to loopback sends that name."""
    match = re.match(r"(?:\[([0-9a-fA-F:]+)\]|([^:]+))(?::[0-9]+)?$", host_header.strip())
    return match is not None and is_loopback(match.group(1) or match.group(2))


def token_for(host: str) -> Optional[str]:
    """The token that a live view on `host` needs. It is made once, and kept in the user's home folder."""
    if is_loopback(host):
        return None
    path = os.path.expanduser("~/.yolo2dpu-token-{}".format(os.geteuid()))  # sudo may keep the user's home
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            token = file.read(256).strip()
            if not re.match(b"[A-Za-z0-9_-]{16,128}$", token):
                token = binascii.hexlify(os.urandom(16))
                file.seek(0)
                file.truncate()
                file.write(token + b"\n")
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        message = "The live view's token cannot be kept in {} ({}). Set HOME to a folder of yours."
        raise BoardError(message.format(path, error.strerror)) from None
    return token.decode()


def is_token(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), token.encode())


def live_view_url(address: Tuple[str, int]) -> str:
    host, port = address
    token = token_for(host)
    if host == "0.0.0.0":  # the address by which the user reached this machine is one that works
        connection = os.environ.get("SSH_CONNECTION", "").split()
        host = connection[2] if len(connection) == 4 and ":" not in connection[2] else socket.gethostname()
    return "http://{}:{}/{}".format(host, port, "?token=" + token if token else "")
