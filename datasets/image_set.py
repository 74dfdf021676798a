"""dataset.json and validation.json: the chosen images with their checksums, and any labels."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board.sources.listing import image_id_of
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json
from yolo2dpu.datasets.images import Photo, read_header
from yolo2dpu.datasets.labels.base import Box, Labelled
from yolo2dpu.datasets.orientation import turned


@dataclass(frozen=True)
class Entry:
    photo: Photo
    image_id: int | str
    boxes: tuple[Box, ...] = ()


@dataclass(frozen=True)
class ImageSet:
    source: str
    entries: list[Entry]
    categories: dict[int | str, str]  # empty when there are no labels
    skipped: list[Path]
    about: str = ""  # the split and the labels' format
    notes: list[str] = field(default_factory=list)  # what was left out, repaired or guessed, and why

    @property
    def photos(self) -> list[Photo]:
        return [entry.photo for entry in self.entries]

    def write(self, path: Path) -> None:
        """Images saved beside the manifest are named relative to it, so that the folder can be moved."""

        def stored(entry: Entry) -> dict[str, Any]:
            file = entry.photo.path.absolute()
            file = file.relative_to(path.parent.absolute()) if file.is_relative_to(path.parent.absolute()) else file
            item: dict[str, Any] = {"path": str(file), "sha256": entry.photo.sha256, "id": entry.image_id}
            item |= {"by_pillow": entry.photo.by_pillow, "orientation": entry.photo.orientation}
            return item | ({"boxes": entry.boxes} if self.categories else {})

        content = {
            "source": self.source,
            "about": self.about,
            "notes": self.notes,
            "images": list(map(stored, self.entries)),
        }
        write_json(
            path,
            content
            | {"categories": list(self.categories.items()), "skipped": [str(file.absolute()) for file in self.skipped]},
        )

    @classmethod
    def read(cls, path: Path) -> "ImageSet":
        content = read_json(path)
        entries = [
            Entry(
                Photo(
                    path.parent / item["path"], item["sha256"], item.get("by_pillow", False), item.get("orientation", 1)
                ),
                item["id"],
                tuple(Box(*box) for box in item.get("boxes", ())),
            )
            for item in content["images"]
        ]
        skipped, told = list(map(Path, content["skipped"])), (content.get("about", ""), content.get("notes", []))
        return cls(content["source"], entries, dict(content["categories"]), skipped, *told)


def entry_for(photo: Photo, labelled: Labelled | None = None) -> tuple[Entry, bool]:
    """With its boxes in the upright picture's pixels. Also whether they had to be turned for that."""
    image_id = labelled.image_id if labelled and labelled.image_id is not None else image_id_of(str(photo.path))
    if not labelled or not (labelled.boxes or labelled.size):
        return Entry(photo, image_id), False
    header = read_header(photo.path, str(photo.path))
    if labelled.size not in (None, header.upright, header.stored):
        sizes = ("{}x{}".format(*size) for size in (header.upright, labelled.size or ()))
        raise UserError(
            "{} is {}, but its labels are for {}. Use the images that were labelled.".format(photo.path, *sizes)
        )
    rows = np.reshape([box[1:5] for box in labelled.boxes], (-1, 4))
    reach = (rows[:, :2] + rows[:, 2:]).max(axis=0, initial=0) - 2
    # Some tools ignore EXIF rotation. The size that they recorded shows it, or else boxes that fit only that way.
    fits_only_stored = (reach <= header.stored).all() and not (reach <= header.upright).all()
    sideways = header.stored != header.upright and (
        labelled.size == header.stored or (not labelled.size and fits_only_stored)
    )
    if sideways:
        corners = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]) / (
            1 if labelled.in_fractions else header.stored * 2
        )
        corners = turned(corners, header.orientation)
        rows = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    rows = rows * (header.upright * 2 if sideways or labelled.in_fractions else 1)
    if len(rows) and (rows[:, :2] >= header.upright).any(axis=1).mean() > 0.5:
        raise UserError(
            "{} is {}x{}, and most of its boxes lie outside that. Use the images that were labelled.".format(
                photo.path, *header.upright
            )
        )
    boxes = (
        Box(box.label, x, y, w, h, box.ignored) for box, (x, y, w, h) in zip(labelled.boxes, rows.tolist(), strict=True)
    )
    return Entry(photo, image_id, tuple(boxes)), bool(sideways)
