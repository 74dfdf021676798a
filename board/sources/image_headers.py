"""The size that an image file declares, read before a decoder allocates for it. The board has no Pillow."""

import re
import struct
from typing import Dict, Optional, Tuple

_MOST_SEGMENTS, _MOST_TAGS = 10000, 4096
_JPEG_MARKER = re.compile(b"\xff[^\x00\x01\xd0-\xd8\xff]")  # those that a length follows
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TIFF_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "B", 8: "H", 9: "I", 16: "Q", 17: "Q"}
_WIDTH, _HEIGHT, _TILE_WIDTH, _TILE_HEIGHT = 256, 257, 322, 323


def declared_size(data: bytes) -> Optional[Tuple[int, int]]:
    """Width and height, or None if the header is damaged or of another format. As for OpenCV, content decides."""
    for signature, reader in _READERS:
        if data.startswith(signature):
            try:
                width, height = reader(data)
            except (struct.error, ValueError, LookupError, OverflowError):
                return None
            return width, height
    return None


def _jpeg(data: bytes) -> Tuple[int, ...]:
    position = 2
    for _ in range(_MOST_SEGMENTS):
        marker = _JPEG_MARKER.search(data, position)  # libjpeg too steps over stray bytes
        if not marker:
            break
        if marker.group()[1] in _JPEG_FRAMES:
            return struct.unpack_from(">3xHH", data, marker.end())[::-1]
        position = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
    raise ValueError


def _png(data: bytes) -> Tuple[int, ...]:
    if data[12:16] != b"IHDR":
        raise ValueError
    return struct.unpack_from(">II", data, 16)


def _bmp(data: bytes) -> Tuple[int, ...]:
    is_os2 = struct.unpack_from("<I", data, 14) == (12,)
    return tuple(map(abs, struct.unpack_from("<HH" if is_os2 else "<ii", data, 18)))  # negative means top row first


def _tiff(data: bytes) -> Tuple[int, ...]:
    """Of the first page, or of its tiles if they are larger, since a whole one is allocated."""
    order, is_big = "<" if data[:2] == b"II" else ">", b"+" in data[2:4]
    start, count, entry = (
        struct.Struct(order + form) for form in (("8xQ", "Q", "HHQ8s") if is_big else ("4xI", "H", "HHI4s"))
    )
    (directory,) = start.unpack_from(data)
    tags = {}  # type: Dict[int, int]
    for index in range(min(count.unpack_from(data, directory)[0], _MOST_TAGS)):
        tag, kind, _, value = entry.unpack_from(data, directory + count.size + index * entry.size)
        if tag in (_WIDTH, _HEIGHT, _TILE_WIDTH, _TILE_HEIGHT):
            tags.setdefault(tag, struct.unpack_from(order + _TIFF_INTEGERS[kind], value)[0])
    return max(tags[_WIDTH], tags.get(_TILE_WIDTH, 0)), max(tags[_HEIGHT], tags.get(_TILE_HEIGHT, 0))


def _webp(data: bytes) -> Tuple[int, ...]:
    kind = data[8:16]
    if kind == b"WEBPVP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    if kind == b"WEBPVP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if kind == b"WEBPVP8X":
        return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    raise ValueError


def _pnm(data: bytes) -> Tuple[int, ...]:
    words = re.sub(b"#[^\r\n]*", b" ", data[2:65536]).split(None, 3)
    return int(words[0]), int(words[1])


_READERS = [
    ((b"\xff\xd8",), _jpeg),
    ((b"\x89PNG",), _png),
    ((b"BM",), _bmp),
    ((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _tiff),
    ((b"RIFF",), _webp),
    ((b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"), _pnm),
]
