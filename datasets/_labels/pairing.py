"""Which name in a label or result file means which image, when their folders agree only in part."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from yolo2dpu.common._errors import UserError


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
