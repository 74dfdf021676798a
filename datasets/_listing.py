"""Which images a folder, a list or a Darknet .data file stands for. Nothing is opened but the lists."""

import os
from pathlib import Path

from yolo2dpu.board._files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_lines, require_file


def is_video(path: str | Path) -> bool:
    return str(path).lower().endswith(VIDEO_SUFFIXES)


def list_images(source: Path, split: str) -> list[str]:
    """`split` is the key of a .data file to follow. Videos count only where there is no still image.

    The paths are strings, because making 118,000 Path objects would take most of a second.
    """
    suffix = source.suffix.lower()
    if source.is_dir():
        names = find_files(str(source)) or find_files(str(source), VIDEO_SUFFIXES)
        prefix = os.path.join(source, "")
        paths = [prefix + name for name in names]
    elif suffix == ".data":
        listed = data_file_entry(source, split)
        if listed is None or listed.suffix.lower() == ".data":
            raise UserError(f"{source} has no {split}= line that names a list of images. Add one.")
        return list_images(listed, split)
    elif suffix in (".txt", ".list"):
        paths = [str(_located(source, number, text)) for number, text in read_lines(source)]
    else:
        require_file(source)
        paths = [str(source)] if suffix in IMAGE_SUFFIXES + VIDEO_SUFFIXES else []
    if not paths:
        raise UserError(f"{source} holds no images. Give a folder of JPEG or PNG files, a list of them, or a video.")
    return list(dict.fromkeys(paths))


def data_file_entry(data: Path, key: str) -> Path | None:
    for number, text in read_lines(data):
        name, _, value = text.split(" #")[0].partition("=")
        if name.strip() == key:
            return _located(data, number, value.strip())
    return None


def _located(listing: Path, number: int, text: str) -> Path:
    """Darknet's paths start wherever it was run, often on another machine, so likely roots are tried."""
    path = Path(text.strip('"').replace("\\", "/"))
    roots = [listing.parent, Path(), *listing.resolve().parents[1:3]]
    candidates = [root / path for root in roots]
    candidates += [listing.parent.joinpath(*path.parts[start:]) for start in range(1, len(path.parts))]
    found = next(filter(os.path.exists, candidates), None)
    if found is None:
        raise UserError(f"{listing}, line {number}: {text[:200]} does not exist. Correct or remove the line.")
    return found
