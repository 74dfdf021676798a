"""Finding cameras among the nodes /dev/videoN, and finding one again after it was unplugged."""

import os
import re
from contextlib import closing
from typing import List, NamedTuple, Optional, Set

from ..device.system import system_path
from .v4l2_device import Device

_NODE_NAME = re.compile(r"video(\d+)$")

# `card` is the product's name, and `port` says where it is plugged in.
Camera = NamedTuple("Camera", [("path", str), ("card", str), ("port", str)])

# `forbidden` has the paths of the nodes that this user may not open, so they may or may not be cameras.
Survey = NamedTuple("Survey", [("cameras", List[Camera]), ("forbidden", List[str])])


def node_path(index: int) -> str:
    """The path of the video node with a given number."""
    return "/dev/video{}".format(index)


def survey() -> Survey:
    """Ask every video node what it is, in the order of their numbers. Those that give no pictures are left out."""
    try:
        matches = [_NODE_NAME.match(name) for name in os.listdir(system_path("/dev"))]
    except OSError:
        matches = []
    found = Survey([], [])
    for index in sorted(int(match.group(1)) for match in matches if match):
        path = node_path(index)
        try:
            with closing(Device(path)) as device:
                identity = device.identity()
        except PermissionError:
            found.forbidden.append(path)
        except OSError:  # it is just coming or going
            continue
        else:
            if identity.is_camera:
                found.cameras.append(Camera(path, identity.card, identity.port))
    return found


class Recogniser:
    """Tells one camera from all others when it comes back, under any number and on any port.

    Cameras of one model have the same name, and often no serial number. So a camera of the right name counts only if
    it is on the port where this one was last, or on a port where no other of that name has been seen.
    """

    def __init__(self, camera: Camera, cameras: List[Camera]) -> None:
        self._card = camera.card
        self._port = camera.port
        # One device may have several cameras, such as for colour and for infrared. They come back in the same order.
        siblings = self._on_port(camera.port, cameras)
        self._sibling_count = len(siblings)
        self._place = siblings.index(camera)
        self._others_ports = set()  # type: Set[str]
        self.rule_out(cameras)

    def rule_out(self, cameras: List[Camera]) -> None:
        """Remember that, of the cameras that are present now, those on other ports are not this one."""
        self._others_ports.update(each.port for each in cameras if each.card == self._card and each.port != self._port)

    def find(self, cameras: List[Camera]) -> Optional[Camera]:
        """The camera among those that are present now, or None if it has not come back with all its nodes."""
        new_ports = [each.port for each in cameras if each.port not in self._others_ports]
        for port in [self._port] + new_ports:
            siblings = self._on_port(port, cameras)
            if len(siblings) == self._sibling_count:
                self._port = port
                return siblings[self._place]
        return None

    def _on_port(self, port: str, cameras: List[Camera]) -> List[Camera]:
        """Those of `cameras` that have this camera's name and are on a port."""
        return [each for each in cameras if each.card == self._card and each.port == port]
