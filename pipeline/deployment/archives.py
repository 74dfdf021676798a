"""package.tar.gz: writing it, reading its manifest, and giving one of an earlier release today's runtime."""

import gzip
import json
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of, write_json
from yolo2dpu.pipeline.rendering import render

_MANIFEST = "package/manifest.json"
_ARCHIVE_TIME = 1_577_836_800  # a fixed date keeps the archive reproducible
_RUNTIME = Path(__file__).parents[2] / "board"


def runtime_files() -> dict[str, Path]:
    """The board's Python files, by their names in a package."""
    return {f"yolo2dpu/board/{path.relative_to(_RUNTIME)}": path for path in sorted(_RUNTIME.rglob("*.py"))}


def write_tarball(folder: Path, archive: Path) -> None:
    """Plain ustar, which BusyBox reads."""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime, member.mode = _ARCHIVE_TIME, mode
        return member

    with (
        gzip.GzipFile(archive, "wb", 1, mtime=0) as stream,
        tarfile.open(None, "w", stream, format=tarfile.USTAR_FORMAT) as tar,
    ):
        tar.add(folder, folder.name, filter=anonymous)


def read_manifest(archive: Path) -> dict[str, Any]:
    with _opened(archive) as tar:
        member = next((member for member in tar if member.name == _MANIFEST), None)
        content = member and tar.extractfile(member)
        manifest = json.load(content) if content else None
    if not isinstance(manifest, dict) or not {"kernel", "files"} <= manifest.keys():
        raise UserError(f"{archive} is not a package of yolo2dpu. Build it again with `package`.")
    return manifest


def with_todays_installer(archive: Path, manifest: dict[str, Any], scratch: Path) -> Path:
    """The archive, or a copy with today's runtime if its own would replace the board's package before any test."""
    if {"yolo2dpu/board/_rollback.py", "yolo2dpu/board/commands/rollback.py"} & manifest["files"].keys():
        return archive
    with _opened(archive) as tar:
        tar.extractall(scratch, filter="data")
    files = dict(manifest["files"])
    for name, path in runtime_files().items():
        (scratch / "package" / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, scratch / "package" / name)
        files[name] = sha256_of(path)
    (scratch / "package/run.py").write_text(render("run.py"))
    files["run.py"] = sha256_of(scratch / "package/run.py")
    write_json(scratch / _MANIFEST, manifest | {"files": files})
    write_tarball(scratch / "package", scratch / archive.name)
    return scratch / archive.name


@contextmanager
def _opened(archive: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(archive) as tar:
            yield tar
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        raise UserError(f"{archive} is damaged or cut short. Copy it again, or build it with `package`.") from None
