"""Which name in a label or result file means which image, when their folders agree only in part."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.labels.splits import are_disjoint, first_split_named, split_named
from yolo2dpu.datasets.labels.uploads import as_uploaded, without_prefixes


def normalized(name: str) -> str:
    """A path in one spelling: accents composed, which macOS splits off, and forward slashes for Windows' own."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def file_name(name: str) -> str:
    """The last part of a path from any system, normalized."""
    return normalized(name).rpartition("/")[2]


def pair_names(names: Iterable[str], images: Iterable[Path], source: Path, by_stem: bool = False) -> dict[str, Path]:
    """Map each path that `source` names to the image that it means, where there is one.

    Paths that share the longest ending go together first, and nothing is paired twice. A tie is an error.
    With `by_stem`, the suffixes may differ. Last come the names that Label Studio has changed.
    """

    def parts_of(path: str) -> tuple[str, ...]:
        """A path's folders and its name, as they are compared."""
        pure = PurePosixPath(normalized(path))
        return (*pure.parts[:-1], pure.stem if by_stem else pure.name)

    free_names = {name: parts_of(name) for name in names}
    free_images = {image: parts_of(str(image.absolute())) for image in images}
    pairs: dict[str, Path] = {}
    named_folders: set[Path] = set()  # folders of images that the names spell out
    longest = max(map(len, free_names.values()), default=0)
    for depth in range(longest, 0, -1):
        names_by_ending: dict[tuple[str, ...], list[str]] = {}
        for name, parts in free_names.items():
            names_by_ending.setdefault(parts[-depth:], []).append(name)
        images_by_ending: dict[tuple[str, ...], list[Path]] = {}
        for image, parts in free_images.items():
            # A folder that has its own counterpart takes nothing from another's, such as train/ for val/.
            if parts[-depth:] in names_by_ending and (depth > 1 or image.parent not in named_folders):
                images_by_ending.setdefault(parts[-depth:], []).append(image)
        for ending, its_names in names_by_ending.items():
            if ending in images_by_ending:
                name, image = _only_pair(its_names, images_by_ending[ending], source)
                pairs[name] = image
                del free_names[name], free_images[image]
                if depth > 1:
                    named_folders.add(image.parent)
    names_left = {name: parts[-1] for name, parts in free_names.items() if parts}
    images_left = {image: parts[-1] for image, parts in free_images.items()}
    return pairs | pair_uploads(names_left, images_left, source)


def pair_uploads(names: Mapping[str, str], images: Mapping[Path, str], source: Path) -> dict[str, Path]:
    """Map each name that Label Studio gave to an upload to the image that was uploaded, where there is one.

    The values of `names` and `images` are what is compared: their file names, or their stems.
    """
    originals = {name: found for name, compared in names.items() if (found := without_prefixes(compared))}
    if not originals:
        return {}
    images_by_original: dict[str, list[Path]] = {}
    for image, compared in images.items():
        images_by_original.setdefault(as_uploaded(compared), []).append(image)
    pairs = {}
    name_of: dict[Path, str] = {}
    for name, candidates in originals.items():
        its_images = next(filter(None, map(images_by_original.get, candidates)), None)
        if not its_images:
            continue
        _, image = _only_pair([name], its_images, source)
        if name_of.setdefault(image, name) != name:
            raise UserError(f"{source} labels {image} twice, as {name_of[image]} and as {name}. Remove one.")
        pairs[name] = image
    return pairs


def _only_pair(names: list[str], images: list[Path], source: Path) -> tuple[str, Path]:
    """The one name and the one image that share an ending. Two of either cannot be told apart, and are an error."""
    if len(names) > 1 or len(images) > 1:
        first, second, *_ = images if len(images) > 1 else names
        raise UserError(f"{source} cannot tell {first} and {second} apart. Give just one of their folders.")
    return names[0], images[0]


def is_of_another_split(label_file: Path, picture: Path) -> bool:
    """Whether a label file lies under one split's name and the picture under another's."""
    label_folder = Path(os.path.abspath(label_file)).parent
    picture_folder = Path(os.path.abspath(picture)).parent
    shared = os.path.commonpath([label_folder, picture_folder])
    label_split = first_split_named(reversed(label_folder.relative_to(shared).parts))
    picture_split = first_split_named(reversed(picture_folder.relative_to(shared).parts))
    return are_disjoint(label_split, picture_split)


def means_another_picture(set_file: Path, name: str, picture: Path) -> bool:
    """Whether a set file's entry `name` is for another split than `picture`, which has a picture of that name too.

    If that split has no such picture, `picture` was only moved from there, and the entry is its own.
    """
    places = set_file.absolute().parent.name, set_file.stem, *PurePosixPath(normalized(name)).parts[:-1]
    entry_split = first_split_named(reversed(places))
    picture = picture.absolute()
    split_folder = next((folder for folder in picture.parents[:2] if split_named(folder.name)), None)
    if not split_folder or not are_disjoint(entry_split, split_named(split_folder.name)):
        return False
    others = (other for other in split_folder.parent.iterdir() if split_named(other.name) == entry_split)
    return any((other / picture.relative_to(split_folder)).is_file() for other in others)
