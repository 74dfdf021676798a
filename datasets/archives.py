"""Unpacking a data set that is still in its zip."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from yolo2dpu.common import limits
from yolo2dpu.common.console import track
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import refuse_failed_download, sha256_of

_SMALL = 256 << 20  # bytes once unpacked. Below this, how well it was packed does not matter


def is_zip(path: Path | None) -> bool:
    """Whether a path is named like a zip, and is not a folder."""
    return path is not None and path.suffix.lower() == ".zip" and not path.is_dir()


def unpacked(path: Path) -> Path:
    """The folder in the cache that has a zip's content, unpacked on first use. Any other path is returned as it is."""
    if not is_zip(path):
        return path
    from yolo2dpu.datasets.downloads import cache_folder

    refuse_failed_download(path)
    folder = cache_folder() / "sets" / sha256_of(path)[:16] / path.stem
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _extract(path, Path(scratch, "set"))
            if not folder.is_dir():  # two tasks may unpack it at once
                Path(scratch, "set").rename(folder)
    return folder


def _extract(path: Path, folder: Path) -> None:
    """Unpack a zip into a new folder, unless it has too many files, swells too much, or would fill the disk."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            sizes = [member.file_size for member in members]
            most_bytes = min(limits.ZIP_BYTES, max(_SMALL, limits.ZIP_RATIO * path.stat().st_size))
            limits.enforce(len(members), limits.ZIP_FILES, f"{path}, files", "Unpack it yourself.")
            limits.enforce(
                sum(sizes), most_bytes, f"{path}, bytes once unpacked", "Unpack it yourself, if you trust it."
            )
            if sum(sizes) > shutil.disk_usage(folder.parent).free:
                raise UserError(f"{path} does not fit in {folder.parent.parent}. Set YOLO2DPU_CACHE to a larger disk.")
            folder.mkdir()
            for member in track(members, f"unpacking {path.name}", sizes):
                member.filename = member.filename.replace("\\", "/")  # as some Windows programs write them
                archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path} cannot be unpacked ({error}). Download it again, or unpack it yourself.") from None
