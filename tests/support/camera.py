"""Stand-in USB cameras for a program that is started with `Cameras.env`. camera.c is their driver.

cameras = Cameras(folder, build_driver(folder))
cameras.plug(0, [yuyv_mode(pictures), jpeg_mode(pictures)])
subprocess.run([..., "run.py", "detect", "camera"], env=os.environ | cameras.env)
"""

import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from support import HERE, program
from support.board import COMPILER

_ELF_CLASS = 4  # the offset of the byte that is 1 in a 32-bit file
_MOST_BUFFERS = 32
PATIENCE = 120  # seconds, for what takes milliseconds


def build_driver(folder, compiler=COMPILER):
    """Compile camera.c into a folder, and return the library's path."""
    library = Path(folder).absolute() / "libcamera-stand-in.so"
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-pthread", "-o", library]
    subprocess.run([program(compiler), *flags, HERE / "camera.c", "-ldl"], check=True)
    return library


@dataclass
class Mode:
    """One pixel format at one size. A camera's modes of one format stand together in its list.

    pictures: the bytes of each frame, in a cycle. With none, every byte of a frame is its number.
    rates: frames a second, from the highest down. With `interval_range`, three intervals: least, greatest and step.
    stride, buffer_bytes: by default as for two bytes a pixel. A JPEG has no stride.
    sizes_up_to: a width, a height and a step, which make `size` the least of a range.
    format_error, stream_error: what errno setting this mode gives, and what starting it gives.
    silent: whether no frame ever comes.
    """

    fourcc: str = "YUYV"
    size: tuple[int, int] = (64, 48)
    pictures: list[bytes] = field(default_factory=list)
    rates: tuple = (30,)
    interval_range: str | None = None  # "stepwise" or "continuous"
    stride: int | None = None
    buffer_bytes: int | None = None
    sizes_up_to: tuple[int, int, int] = (0, 0, 0)
    format_error: int = 0
    stream_error: int = 0
    silent: bool = False

    def lines(self):
        """The mode's part of a node's description."""
        width, height = self.size
        stride = self.stride or 2 * width
        buffer_bytes = self.buffer_bytes or max([stride * height, *map(len, self.pictures)])
        is_compressed = self.fourcc in ("MJPG", "JPEG", "H264")
        number = int.from_bytes(self.fourcc.encode(), "little")
        intervals = self.rates if self.interval_range else [1 / Fraction(rate) for rate in self.rates]
        return [
            f"mode {number} {width} {height} {0 if is_compressed else stride} {buffer_bytes}",
            *(f"interval {each.numerator}/{each.denominator}" for each in intervals),
            self.interval_range or "",
            "sizes_up_to {} {} {}".format(*self.sizes_up_to),
            f"pictures {len(self.pictures)}",
            f"format_error {self.format_error}",
            f"stream_error {self.stream_error}",
            f"silent {self.silent:d}",
        ]


def as_yuyv(image):
    """A BGR image of an even width as a camera's YUYV: uint8 [height, width, 2], by BT.601 in its limited range."""
    blue, green, red = np.moveaxis(image / 255, -1, 0)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    differences = np.dstack([(blue - luma) / 1.772, (red - luma) / 1.402])
    shared = (differences[:, 0::2] + differences[:, 1::2]) / 2
    return np.dstack([16 + 219 * luma, 128 + 224 * shared.reshape(luma.shape)]).round().astype(np.uint8)


def as_camera_jpeg(image, quality=80, restart_interval=0):
    """A BGR image as a webcam's JPEG: 4:2:2, and without the standard Huffman tables that it uses."""
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422]
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, restart_interval, *sampling]
    rest = cv2.imencode(".jpg", image, options)[1].tobytes()[2:]
    kept = b"\xff\xd8"
    while not rest.startswith(b"\xff\xda"):
        length = 2 + int.from_bytes(rest[2:4], "big")
        if not rest.startswith(b"\xff\xc4"):
            kept += rest[:length]
        rest = rest[length:]
    return kept + rest


def yuyv_mode(images, **options):
    """The mode that gives these BGR images of one size in turn, as YUYV."""
    height, width, _ = images[0].shape
    return Mode("YUYV", (width, height), [as_yuyv(image).tobytes() for image in images], **options)


def jpeg_mode(images, quality=80, **options):
    """The mode that gives these BGR images of one size in turn, as Motion JPEG."""
    height, width, _ = images[0].shape
    return Mode("MJPG", (width, height), [as_camera_jpeg(image, quality) for image in images], **options)


@dataclass
class Node:
    """One /dev/videoN that is plugged in, and the folder of its pictures, memory and script."""

    path: Path
    folder: Path

    def unplug(self):
        """Remove the node, which fails every request of those who have it open."""
        self.path.unlink()

    def script(self, kinds):
        """Have a scripted camera capture a frame for each character, as soon as it streams.

        `.` is a whole frame, `e` one that is flagged as an error and `s` a short one. `x` breaks the driver's queue.
        """
        with (self.folder / "script").open("a") as file:
            file.write(kinds)

    def capture(self, kinds):
        """Script some frames, and wait until they have been captured."""
        self.script(kinds)
        deadline = time.monotonic() + PATIENCE
        while (self.folder / "played").read_text() != (self.folder / "script").read_text():
            assert time.monotonic() < deadline, "the camera is not streaming"
            time.sleep(0.002)


class Cameras:
    """The video nodes under a folder that stands for the system's root. `driver` is from `build_driver`."""

    def __init__(self, root, driver):
        self.root = Path(root).absolute()
        (self.root / "dev").mkdir(parents=True, exist_ok=True)
        is_for_qemu = driver.read_bytes()[_ELF_CLASS] == 1
        preload = {"QEMU_SET_ENV": f"LD_PRELOAD={driver}"} if is_for_qemu else {"LD_PRELOAD": str(driver)}
        self.env = {"YOLO2DPU_SYSTEM_ROOT": str(self.root), **preload}

    def plug(self, index, modes=(), card="Webcam", port="usb-ci_hdrc.0-1", most_buffers=_MOST_BUFFERS, **quirks):
        """Add /dev/video<index>, and return its Node. Its frames come at its mode's rate, unless it is scripted.

        The quirks, each an integer or a truth value:
        scripted: frames come only by `Node.script`.
        transfer_microseconds: how long before a frame is complete its timestamp lies.
        metadata: it is the node that uvcvideo adds beside a camera's own.
        open_error: the errno of opening it.
        interrupts: every other request fails with EINTR.
        wall_clock: timestamps are the wall clock's, though flagged as monotonic.
        no_sequence, first_sequence: every frame is numbered 0; the first frame's number.
        no_intervals: the driver knows nothing of rates.
        """
        folder = Path(tempfile.mkdtemp(dir=self.root))
        lines = [f"card {card}", f"port {port}", f"folder {folder}", f"most_buffers {most_buffers}"]
        lines += [f"{name} {value:d}" for name, value in quirks.items()]
        for mode_index, mode in enumerate(modes):
            lines += mode.lines()
            for picture_index, picture in enumerate(mode.pictures):
                (folder / f"{mode_index}-{picture_index}").write_bytes(picture)
        (folder / "script").touch()
        (folder / "played").touch()
        (folder / "description").write_text("\n".join(lines) + "\n")
        return Node((folder / "description").rename(self.root / f"dev/video{index}"), folder)
