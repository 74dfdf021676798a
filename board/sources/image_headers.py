"""The size that an image file declares, read before a decoder allocates for it. The board has no Pillow."""

import re
import struct
from typing import Dict, Optional

from ..model.preprocessing import Size
from .image_decoding import JPEG_START

_MOST_JPEG_SEGMENTS = 10000
_JPEG_MARKER = re.compile(b"\xff([^\x00\x01\xd0-\xd8\xff])")  # those that a length follows
_JPEG_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}

_OS2_BMP_HEADER_BYTES = 12

_MOST_TIFF_TAGS = 4096
_TIFF_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "B", 8: "H", 9: "I", 16: "Q", 17: "Q"}  # struct's code for each type
_TIFF_WIDTH = 256
_TIFF_HEIGHT = 257
_TIFF_TILE_WIDTH = 322
_TIFF_TILE_HEIGHT = 323
# struct's formats for the file's header, a directory's count of entries, and an entry.
_TIFF_LAYOUT = "4xI", "H", "HHI4s"
_BIGTIFF_LAYOUT = "8xQ", "Q", "HHQ8s"

_WEBP_SIDE_BITS = 14
_WEBP_SIDE_MASK = (1 << _WEBP_SIDE_BITS) - 1

_PNM_HEADER_BYTES = 1 << 16


def declared_size(data: bytes) -> Optional[Size]:
    """The size in an image file's header, or None if the header is damaged or of another format.

    As for OpenCV, the content decides the format, and not the file's name.
    """
    for signatures, read_size in _READERS:
        if data.startswith(signatures):
            try:
                return read_size(data)
            except (struct.error, ValueError, LookupError, OverflowError):
                return None
    return None


def _jpeg_size(data: bytes) -> Size:
    """The size in a JPEG's first start-of-frame segment. A thumbnail is inside another segment, and is stepped over."""
    position = len(JPEG_START)
    for _ in range(_MOST_JPEG_SEGMENTS):
        marker = _JPEG_MARKER.search(data, position)  # libjpeg too steps over stray bytes
        if not marker:
            break
        if ord(marker.group(1)) in _JPEG_START_OF_FRAME:
            height, width = struct.unpack_from(">3xHH", data, marker.end())
            return width, height
        (length,) = struct.unpack_from(">H", data, marker.end())
        position = marker.end() + length
    raise ValueError


def _png_size(data: bytes) -> Size:
    """The size in a PNG's first chunk, which must be its header."""
    chunk, width, height = struct.unpack_from(">12x4sII", data)
    if chunk != b"IHDR":
        raise ValueError
    return width, height


def _bmp_size(data: bytes) -> Size:
    """The size in a BMP's header, whether that is of OS/2 or of Windows."""
    (header_bytes,) = struct.unpack_from("<14xI", data)
    width, height = struct.unpack_from("<18xHH" if header_bytes == _OS2_BMP_HEADER_BYTES else "<18xii", data)
    return abs(width), abs(height)  # a negative height means that the top row comes first


def _tiff_size(data: bytes) -> Size:
    """The size of a TIFF's first page, or of its tiles where they are larger, since a whole tile is allocated."""
    order = "<" if data.startswith(b"II") else ">"
    is_bigtiff = b"+" in data[2:4]
    header, count, entry = _BIGTIFF_LAYOUT if is_bigtiff else _TIFF_LAYOUT
    (directory,) = struct.unpack_from(order + header, data)
    (entries,) = struct.unpack_from(order + count, data, directory)
    first_entry = directory + struct.calcsize(order + count)
    entry_bytes = struct.calcsize(order + entry)
    tags = {}  # type: Dict[int, int]
    for index in range(min(entries, _MOST_TIFF_TAGS)):
        tag, kind, _, field = struct.unpack_from(order + entry, data, first_entry + index * entry_bytes)
        if tag in (_TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_TILE_WIDTH, _TIFF_TILE_HEIGHT):
            (value,) = struct.unpack_from(order + _TIFF_INTEGERS[kind], field)
            tags.setdefault(tag, value)
    width = max(tags[_TIFF_WIDTH], tags.get(_TIFF_TILE_WIDTH, 0))
    height = max(tags[_TIFF_HEIGHT], tags.get(_TIFF_TILE_HEIGHT, 0))
    return width, height


def _webp_size(data: bytes) -> Size:
    """The size in a WebP's first chunk. The lossless and the extended format store each side less one."""
    (kind,) = struct.unpack_from("8x8s", data)
    if kind == b"WEBPVP8 ":  # lossy
        width, height = struct.unpack_from("<26xHH", data)
        return width & _WEBP_SIDE_MASK, height & _WEBP_SIDE_MASK
    if kind == b"WEBPVP8L":  # lossless
        (bits,) = struct.unpack_from("<21xI", data)
        return (bits & _WEBP_SIDE_MASK) + 1, (bits >> _WEBP_SIDE_BITS & _WEBP_SIDE_MASK) + 1
    if kind == b"WEBPVP8X":  # extended
        width, height = struct.unpack_from("24x3s3s", data)
        return int.from_bytes(width, "little") + 1, int.from_bytes(height, "little") + 1
    raise ValueError


def _pnm_size(data: bytes) -> Size:
    """The first two numbers after a PNM's two-letter signature, outside its comments."""
    header = re.sub(b"#[^\r\n]*", b" ", data[2:_PNM_HEADER_BYTES])
    width, height = header.split(maxsplit=2)[:2]
    return int(width), int(height)


_READERS = [
    ((JPEG_START,), _jpeg_size),
    ((b"\x89PNG",), _png_size),
    ((b"BM",), _bmp_size),
    ((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _tiff_size),
    ((b"RIFF",), _webp_size),
    ((b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"), _pnm_size),
]
