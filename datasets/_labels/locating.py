"""Finding a set of images' labels, in whichever of the three formats and layouts they are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yolo2dpu.board._files import find_files
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_names, require_file
from yolo2dpu.datasets._images import stored_size
from yolo2dpu.datasets._labels.coco import read_coco
from yolo2dpu.datasets._labels.pairing import pair_names
from yolo2dpu.datasets._labels.truth import Labelled, Truth
from yolo2dpu.datasets._labels.voc import read_voc
from yolo2dpu.datasets._labels.yolo import read_yolo
from yolo2dpu.datasets._listing import data_file_entry

_SUFFIXES = ".txt", ".xml"
_SIBLING_FOLDERS = {"images": "labels", "JPEGImages": "Annotations"}


@dataclass(frozen=True)
class LabelSource:
    coco: Path | None
    per_image: dict[str, Path]
    names: Path | None  # of the classes that YOLO's numbers stand for

    def files(self) -> list[Path]:
        return [*filter(None, (self.coco, self.names)), *self.per_image.values()]

    def read(self, images: Sequence[Path], model_classes: Sequence[str]) -> Truth:
        if self.coco:
            return read_coco(self.coco, images)
        names = read_names(self.names) if self.names else model_classes
        labelled = []
        for image in images:
            path = self.per_image.get(str(image))
            if path is None:  # in both formats, a picture of nothing needs no file
                labelled.append(Labelled(image, []))
            elif path.suffix.lower() == ".xml":
                labelled.append(read_voc(path, image))
            else:
                width, height, sideways = stored_size(image, str(image))
                labelled.append(read_yolo(path, image, (height, width) if sideways else (width, height), names))
        numbered = any(path.suffix.lower() == ".txt" for path in self.per_image.values())
        seen = sorted({box.label for image in labelled for box in image.boxes})
        return Truth(labelled, dict(enumerate(dict.fromkeys([*(names if numbered else ()), *seen]))))


def locate_labels(images: Sequence[str], source: Path, labels: Path | None) -> LabelSource | None:
    """`source` is what listed the images. With no `labels`, they are looked for beside the images."""
    if labels and labels.suffix.lower() == ".json":
        require_file(labels)
        return LabelSource(labels, {}, None)
    if labels and labels.is_dir():
        per_image = _in_folder(images, labels)
    else:
        if labels:
            require_file(labels)
        per_image = {str(Path(image)): path for image in images if (path := _beside(image))}
    if not per_image:
        if labels:
            raise UserError(
                f"{labels} has no .txt or .xml file named after an image of {source}. "
                "Give labels= a folder of those, or a COCO .json file."
            )
        return None
    data = next((path for path in (labels, source) if path and path.suffix.lower() == ".data"), None)
    names = data_file_entry(data, "names") if data else None
    return LabelSource(None, per_image, names or _names_near(next(iter(per_image.values()))))


def _beside(image: str) -> Path | None:
    stem = os.path.splitext(image)[0]
    stems = [stem]
    for folder, sibling in _SIBLING_FOLDERS.items():
        before, found, after = os.path.abspath(stem).rpartition(f"{os.sep}{folder}{os.sep}")
        stems += [os.path.join(before, name, after) for name in (sibling, "labels", "annotations")] if found else []
    return next((Path(stem + suffix) for stem in stems for suffix in _SUFFIXES if os.path.isfile(stem + suffix)), None)


def _in_folder(images: Sequence[str], folder: Path) -> dict[str, Path]:
    files = {os.path.splitext(name)[0]: str(folder / name) for name in reversed(find_files(str(folder), _SUFFIXES))}
    pairs = pair_names(files.values(), map(Path, images), folder, by_stem=True)
    return {str(image): Path(name) for name, image in sorted(pairs.items())}


def _names_near(label: Path) -> Path | None:
    for folder in label.absolute().parents[:3]:
        for candidate in folder / "classes.txt", folder / "classes.names", folder / "obj.names":
            if candidate.is_file():
                return candidate
    return None
