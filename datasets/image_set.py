"""A sample of images with their checksums and any labels, and its manifest: dataset.json, validation.json, data/."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.sources.listing import image_id_of
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json
from yolo2dpu.datasets.boxes import NO_BOXES, as_manifest_rows, from_manifest_rows, with_xywh, xywh_of
from yolo2dpu.datasets.images import Photo
from yolo2dpu.datasets.labels.base import ObjectShape, PictureLabels
from yolo2dpu.datasets.orientation import ignores_rotation, turned_xywh
from yolo2dpu.datasets.shapes import as_manifest_shapes, from_manifest_shapes, upright_shapes


@dataclass(frozen=True, slots=True)
class Entry:
    """One image of a set."""

    photo: Photo
    image_id: int | str  # as COCO's results name it
    boxes: Detections = field(default_factory=lambda: NO_BOXES)  # the true ones, in the upright picture's pixels
    shapes: Sequence[ObjectShape] = ()  # one for each box, if they were asked for and the labels' format has them


@dataclass(frozen=True)
class ImageSet:
    """Images that were chosen from one source, with their labels if they have any."""

    source: str  # for messages
    entries: list[Entry]
    categories: dict[int | str, str]  # class names by id. It is empty when there are no labels
    skipped: list[Path]  # files that could not be read
    about: str = ""  # the split and the labels' format
    notes: list[str] = field(default_factory=list)  # what was left out, repaired or guessed, and why
    warnings: list[str] = field(default_factory=list)  # those notes that cast doubt on a model calibrated on the set
    is_generated: bool = False  # the images are the demo's scenes

    @property
    def photos(self) -> list[Photo]:
        """Each entry's image file, in order."""
        return [entry.photo for entry in self.entries]

    def write(self, path: Path) -> None:
        """Write the manifest. Images under its folder are named relative to that, so that the folder can be moved."""
        folder = path.parent.absolute()
        content: dict[str, Any] = {
            "source": self.source,
            "about": self.about,
            "notes": self.notes,
            "images": [self._stored(entry, folder) for entry in self.entries],
            "categories": list(self.categories.items()),
            "skipped": [str(file.absolute()) for file in self.skipped],
        }
        if self.warnings:
            content["warnings"] = self.warnings
        if self.is_generated:
            content["generated"] = True
        write_json(path, content)

    def _stored(self, entry: Entry, folder: Path) -> dict[str, Any]:
        """An entry as it stands in a manifest in `folder`."""
        file = entry.photo.path.absolute()
        item: dict[str, Any] = {
            "path": str(file.relative_to(folder) if file.is_relative_to(folder) else file),
            "sha256": entry.photo.sha256,
            "id": entry.image_id,
            "by_pillow": entry.photo.by_pillow,
            "orientation": entry.photo.orientation,
        }
        if self.categories:
            item["boxes"] = as_manifest_rows(entry.boxes)
        if entry.shapes:
            item["shapes"] = as_manifest_shapes(entry.shapes)
        return item

    @classmethod
    def read(cls, path: Path) -> "ImageSet":
        """Read a manifest of any release."""
        content = read_json(path)
        folder = path.parent
        entries = []
        for item in content["images"]:
            photo = Photo(
                folder / item["path"], item["sha256"], item.get("by_pillow", False), item.get("orientation", 1)
            )
            boxes = from_manifest_rows(item.pop("boxes", ()))
            entries.append(Entry(photo, item["id"], boxes, from_manifest_shapes(item.pop("shapes", ()))))
        return cls(
            source=content["source"],
            entries=entries,
            categories=dict(content["categories"]),
            skipped=list(map(Path, content["skipped"])),
            about=content.get("about", ""),
            notes=content.get("notes", []),
            warnings=content.get("warnings", []),
            is_generated=content.get("generated", False),
        )


def unlabelled_entry(photo: Photo) -> Entry:
    """The entry of an image without labels. Its id comes from its file name."""
    return Entry(photo, image_id_of(str(photo.path)))


def labelled_entry(photo: Photo, labels: PictureLabels) -> tuple[Entry, bool]:
    """The entry of a labelled image, and whether its boxes had to be turned by the image's EXIF rotation.

    Labels that were made for an image of another size are an error.
    """
    image_id = image_id_of(str(photo.path)) if labels.image_id is None else labels.image_id
    if not labels.boxes and not labels.size:
        return Entry(photo, image_id), False
    header = photo.header()
    width, height = header.upright
    if labels.size and labels.size not in (header.upright, header.stored):
        raise UserError(
            f"{photo.path} is {width}x{height}, but its labels are for {labels.size[0]}x{labels.size[1]}. "
            "Use the images that were labelled."
        )
    boxes = labels.boxes
    must_turn = ignores_rotation(labels, header)
    if must_turn:
        boxes = with_xywh(boxes, turned_xywh(labels, header))
    elif labels.in_fractions:
        boxes = with_xywh(boxes, xywh_of(boxes) * (width, height, width, height))
    starts_outside = (boxes.corners[:, :2] >= header.upright).any(axis=1)
    if starts_outside.sum() > len(boxes) / 2:
        raise UserError(
            f"{photo.path} is {width}x{height}, and most of its boxes lie outside that. "
            "Use the images that were labelled."
        )
    return Entry(photo, image_id, boxes, upright_shapes(labels, header, must_turn)), must_turn
