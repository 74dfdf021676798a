"""Unpacking a data set that is still in its zip or tar archive."""

import bz2
import gzip
import io
import lzma
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, cast

from yolo2dpu.common import limits
from yolo2dpu.common.console import Meter, track
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import first_bytes, refuse_failed_download, sha256_of

_SUFFIX = re.compile(r"(?i)(?<=.)\.(zip|tar|tar\.gz|tgz|tar\.bz2|tbz2?|tar\.xz|txz)$")
_SMALL = 256 << 20  # bytes once unpacked. Below this, how well it was packed does not matter
_LARGEST_READ = 1 << 20  # bytes. Files are copied in smaller pieces, and no honest header is as long
_DAMAGED = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError


def is_archive(path: Path | None) -> bool:
    """Whether a path is named like a zip or a tar archive, and is not a folder."""
    return path is not None and bool(_SUFFIX.search(path.name)) and not path.is_dir()


def unpacked(path: Path) -> Path:
    """The folder in the cache that has an archive's content, unpacked on first use. Any other path is left as it is."""
    if not is_archive(path):
        return path
    from yolo2dpu.datasets.downloads import cache_folder

    refuse_failed_download(path)
    name = _SUFFIX.sub("", path.name)
    folder = cache_folder() / "sets" / sha256_of(path)[:16] / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _extract(path, Path(scratch, "set"))
            if not folder.is_dir():  # two tasks may unpack it at once
                Path(scratch, "set").rename(folder)
    return folder


def _extract(path: Path, folder: Path) -> None:
    """Unpack an archive into a new folder."""
    folder.mkdir()
    extract = _extract_zip if path.suffix.lower() == ".zip" else _extract_tar
    try:
        extract(path, folder)
    except (*_DAMAGED, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the disk's. Those of gzip and bz2 have no number
            raise
        raise UserError(f"{path} cannot be unpacked ({error}). Download it again, or unpack it yourself.") from None


class _Allowance:
    """How much one archive may unpack to."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._path = path
        self._cache = folder.parent.parent
        self._most_bytes = min(limits.ARCHIVE_BYTES, max(_SMALL, limits.ARCHIVE_RATIO * path.stat().st_size))
        self._free_bytes = shutil.disk_usage(folder).free

    def enforce(self, files: int, size: int) -> None:
        """Stop if that many files, of `size` bytes in all, are too many, swell too much, or would fill the disk."""
        path = self._path
        limits.enforce(files, limits.ARCHIVE_FILES, f"{path}, files", "Unpack it yourself.")
        limits.enforce(size, self._most_bytes, f"{path}, bytes once unpacked", "Unpack it yourself, if you trust it.")
        if size > self._free_bytes:
            raise UserError(f"{path} does not fit in {self._cache}. Set YOLO2DPU_CACHE to a larger disk.")


def _extract_zip(path: Path, folder: Path) -> None:
    """Unpack a zip, whose table of contents is checked against the limits first."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        sizes = [member.file_size for member in members]
        _Allowance(path, folder).enforce(len(members), sum(sizes))
        for member in track(members, f"unpacking {path.name}", sizes):
            member.filename = member.filename.replace("\\", "/")  # as some Windows programs write them
            archive.extract(member, folder)


def _extract_tar(path: Path, folder: Path) -> None:
    """Unpack a tar archive's files, without their owners and modes. Each is checked before it is written.

    Nothing in the result is a symbolic link or a device, so no name can lead out of `folder`.
    """
    allowance = _Allowance(path, folder)
    links = []
    written = 0
    with path.open("rb") as packed, Meter(f"unpacking {path.name}", path.stat().st_size) as meter:
        stream = _TarStream(_decompressed(packed, first_bytes(path)))
        shown = 0
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                written += member.size  # a sparse file is larger than its place in the archive
                allowance.enforce(count, max(written, stream.tell()))
                if member.isfile():
                    with _new_place(folder, member.name).open("wb") as file:
                        shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file)
                elif member.islnk() or member.issym():
                    links.append(member)
                meter.update(packed.tell() - shown)
                shown = packed.tell()
        # tarfile takes a header that is cut short or damaged for the archive's end, which is a block of zeros.
        if stream.last_read != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")
        while stream.read(_LARGEST_READ):  # the compression's checksum is at the very end
            allowance.enforce(0, stream.tell())
    for link in links:
        _link_to_file(link, folder, path)


def _decompressed(packed: IO[bytes], start: bytes) -> io.BufferedIOBase:
    """A tar archive's plain bytes. Its `start` tells the compression, since browsers undo that and keep the name."""
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=packed)
    if re.match(rb"BZh\d1AY", start):
        return bz2.BZ2File(packed)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(packed)
    return cast(io.BufferedIOBase, packed)


class _TarStream:
    """A tar archive's bytes for tarfile, which would read a header of any declared length into memory."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self.seek = file.seek
        self.tell = file.tell
        self.last_read = b""

    def read(self, size: int) -> bytes:
        """The next `size` bytes, unless that is more than any header has."""
        if not 0 <= size <= _LARGEST_READ:
            raise tarfile.ReadError(f"a header has {size:,} bytes")
        self.last_read = self._file.read(size)
        return self.last_read


def _place(folder: Path, name: str) -> Path:
    """Where a member goes in `folder`. As for a zip's, any leading slash and `..` are dropped from its name."""
    return folder.joinpath(*(part for part in name.split("/") if part != ".."))


def _new_place(folder: Path, name: str) -> Path:
    """A member's `_place`, with the folders above it made."""
    place = _place(folder, name)
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def _link_to_file(link: tarfile.TarInfo, folder: Path, path: Path) -> None:
    """Give an unpacked file the name of a link to it as well. A link to anything else is an error."""
    start = posixpath.dirname(link.name) if link.issym() else ""
    name = posixpath.normpath(posixpath.join(start, link.linkname))
    target = _place(folder, name)
    if name.startswith(("/", "../")) or not target.is_file():
        raise UserError(
            f"{path}: {link.name} is a link to {link.linkname}, which is no file of the archive. "
            "Pack it with `tar --dereference`, or unpack it yourself."
        )
    place = _new_place(folder, link.name)
    if not place.exists():  # tar stores a file that it was given twice as a link to itself
        place.hardlink_to(target)
