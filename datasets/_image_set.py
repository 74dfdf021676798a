"""dataset.json and validation.json: the chosen images with their checksums, and any labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yolo2dpu.board._files import image_id_of
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, write_json
from yolo2dpu.datasets._images import Photo, stored_size
from yolo2dpu.datasets._labels.truth import Box, Labelled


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

    @property
    def photos(self) -> list[Photo]:
        return [entry.photo for entry in self.entries]

    def write(self, path: Path) -> None:
        """Images saved beside the manifest are named relative to it, so that the folder can be moved."""

        def stored(entry: Entry) -> dict[str, Any]:
            file = entry.photo.path.absolute()
            file = file.relative_to(path.parent.absolute()) if file.is_relative_to(path.parent.absolute()) else file
            item = {"path": str(file), "sha256": entry.photo.sha256, "id": entry.image_id}
            return item | ({"upright": entry.photo.upright, "boxes": entry.boxes} if self.categories else {})

        content = {"source": self.source, "images": list(map(stored, self.entries))}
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
                Photo(path.parent / item["path"], item["sha256"], item.get("upright", True)),
                item["id"],
                tuple(Box(*box) for box in item.get("boxes", ())),
            )
            for item in content["images"]
        ]
        return cls(content["source"], entries, dict(content["categories"]), list(map(Path, content["skipped"])))


def entry_for(photo: Photo, labelled: Labelled | None = None) -> Entry:
    """Some labelling tools ignore EXIF rotation. The size that they recorded shows whether this one did."""
    if labelled and labelled.size:
        width, height, sideways = stored_size(photo.path, str(photo.path))
        if labelled.size != ((height, width) if sideways else (width, height)):
            if labelled.size != (width, height):
                raise UserError(
                    f"{photo.path} is {width}x{height}, but its labels are for {labelled.size[0]}x{labelled.size[1]}. "
                    "Use the images that were labelled."
                )
            photo = replace(photo, upright=False)
    if labelled and labelled.image_id is not None:
        return Entry(photo, labelled.image_id, tuple(labelled.boxes))
    return Entry(photo, image_id_of(str(photo.path)), tuple(labelled.boxes if labelled else ()))
