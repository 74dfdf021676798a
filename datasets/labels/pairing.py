"""Which name in a label or result file means which image, when their folders agree only in part."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.labels.layout import split_named


def normalized(name: str) -> str:
    """macOS spells an accent as a second character, and Windows turns the slashes."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def file_name(name: str) -> str:
    return normalized(name).rpartition("/")[2]


def pair_names(names: Iterable[str], images: Iterable[Path], source: Path, by_stem: bool = False) -> dict[str, Path]:
    """Those that share the longest ending go together first, and nothing is paired twice."""

    def parts(path: str) -> tuple[str, ...]:
        pure = PurePosixPath(normalized(path))
        return (*pure.parts[:-1], pure.stem if by_stem else pure.name)

    free_names = {name: parts(name) for name in names}
    free_images = {image: parts(str(image.absolute())) for image in images}
    pairs: dict[str, Path] = {}
    mirrored: set[Path] = set()  # folders of images that the names spell out
    for depth in range(max(map(len, free_names.values()), default=0), 0, -1):
        buckets: dict[tuple[str, ...], tuple[list[str], list[Path]]] = {}
        for name, ending in free_names.items():
            buckets.setdefault(ending[-depth:], ([], []))[0].append(name)
        for image, ending in free_images.items():
            # A folder that has its own counterpart takes nothing from another's, such as train/ for val/.
            if ending[-depth:] in buckets and (depth > 1 or image.parent not in mirrored):
                buckets[ending[-depth:]][1].append(image)
        for alike, candidates in buckets.values():
            if (len(alike) > 1 and candidates) or len(candidates) > 1:
                both = " and ".join(map(str, (candidates if len(candidates) > 1 else alike)[:2]))
                raise UserError(f"{source} cannot tell {both} apart. Give just one of their folders.")
            if candidates:
                pairs[alike[0]] = candidates[0]
                del free_names[alike[0]], free_images[candidates[0]]
                mirrored.update([candidates[0].parent] if depth > 1 else [])
    return pairs


def is_of_another_split(label_file: Path, picture: Path) -> bool:
    """Whether a label file lies under one split's name and the picture under another's."""
    folders = [Path(os.path.abspath(path)).parent for path in (label_file, picture)]
    shared = os.path.commonpath(folders)
    return _differ(*(_split_in(folder.relative_to(shared).parts) for folder in folders))


def means_a_namesake(table: Path, name: str, picture: Path) -> bool:
    """Whether a table's entry is under another split's name, and that split has a picture of this name too.

    Without such a picture it was only moved, and the entry is its own.
    """
    split = _split_in((table.absolute().parent.name, table.stem, *PurePosixPath(normalized(name)).parts[:-1]))
    picture = picture.absolute()
    folder = next((folder for folder in picture.parents[:2] if split_named(folder.name)), None)
    if not folder or not _differ(split, split_named(folder.name)):
        return False
    others = (other for other in folder.parent.iterdir() if split_named(other.name) == split)
    return any((other / picture.relative_to(folder)).is_file() for other in others)


def _split_in(folders: tuple[str, ...]) -> str | None:
    return next(filter(None, map(split_named, reversed(folders))), None)


def _differ(first: str | None, second: str | None) -> bool:
    overlap = {first, second} in ({"trainval", "train"}, {"trainval", "valid"})
    return bool(first and second) and first != second and not overlap
