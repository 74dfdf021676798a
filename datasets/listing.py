"""Which pictures a folder or a list stands for. Nothing is opened but the lists.

The paths are strings, because making 118,000 Path objects would take most of a second.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from yolo2dpu.board.sources.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines, require_file

PHONE_SUFFIXES = ".heic", ".heif", ".avif"  # which Pillow reads here, and the board does not
_PICTURE_SUFFIXES = IMAGE_SUFFIXES + PHONE_SUFFIXES
_UNREAD_SUFFIXES = ".gif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".exr"
LIST_SUFFIXES = ".txt", ".list"


def is_picture(path: str) -> bool:
    return path.lower().endswith(_PICTURE_SUFFIXES)


def is_video(path: str | Path) -> bool:
    return str(path).lower().endswith(VIDEO_SUFFIXES)


def list_pictures(source: Path, notes: list[str]) -> list[str]:
    """Videos count only where there is no still picture. What is passed over or guessed is added to `notes`."""
    if source.is_dir():
        prefix, names = (
            os.path.join(source, ""),
            find_files(str(source), _PICTURE_SUFFIXES + VIDEO_SUFFIXES + _UNREAD_SUFFIXES),
        )
        chosen = list(filter(is_picture, names)) or list(filter(is_video, names))
        if others := sorted(set(names) - set(chosen)):
            why = "videos beside pictures, or of a kind that cannot be read"
            notes.append(f"{len(others)} file(s) in {source} are left out, as {why}, such as {others[0]}.")
        return [prefix + name for name in chosen]
    if source.suffix.lower() in LIST_SUFFIXES:
        return list(dict.fromkeys(_listed(source, notes)))
    require_file(source)
    return [str(source)] if is_picture(source.name) or is_video(source) else []


def split_line(text: str) -> tuple[str, list[str]]:
    """A path, which may have spaces, and the numbers or boxes that follow it."""
    words = text.split()
    count = next(
        count for count in range(len(words), 0, -1) if count == 1 or not re.fullmatch(r"[-\d.,]+", words[count - 1])
    )
    return text.rsplit(None, len(words) - count)[0].strip('"'), words[count:]


def _listed(listing: Path, notes: list[str]) -> Iterator[str]:
    kit, by_id, guessed = listing.absolute().parent.parent, {}, []
    if kit.name == "ImageSets":  # Pascal VOC's lists hold ids
        by_id = {
            os.path.splitext(name)[0]: str(kit.parent / "JPEGImages" / name)
            for name in find_files(str(kit.parent / "JPEGImages"))
        }
    roots = _roots(listing)
    for number, text in read_lines(listing):
        name = split_line(text)[0]
        found = by_id.get(text) or by_id.get(name) or _located(roots, name) or _located(roots, text)
        if not found and (found := _located(roots[:1], name.replace("\\", "/").rpartition("/")[2])):
            guessed.append(f"{found} for {name}")
        if not found:
            raise UserError(f"{listing}, line {number}: {name[:200]} does not exist. Correct or remove the line.")
        yield found
    if guessed:
        notes.append(f"{len(guessed)} line(s) of {listing} name a folder that is absent, so it took {guessed[0]}.")


def _roots(listing: Path) -> list[str]:
    return [str(listing.parent), "", *map(str, listing.resolve().parents[1:3])]


def located(origin: Path, text: str) -> Path | None:
    """The file or folder that `origin` means by `text`."""
    found = _located(_roots(origin), text, least=1)
    return Path(found) if found else None


def _located(roots: list[str], text: str, least: int = 2) -> str | None:
    """Paths start wherever their tool was run, often on another machine, so likely roots and endings are tried."""
    path = text.strip('"').replace("\\", "/")
    parts = [part for part in path.split("/") if part]
    endings = (os.path.join(roots[0], *parts[start:]) for start in range(1, len(parts) - least + 1))
    for candidate in (*(os.path.join(root, path) for root in roots), *endings):
        for spelling in dict.fromkeys(
            [candidate, *(unicodedata.normalize(form, candidate) for form in ("NFC", "NFD"))]
        ):
            if path and os.path.exists(spelling):
                return os.path.normpath(spelling)
    return None
