"""COCO 2017 by download: the annotation archive, and only those images that are wanted."""

import shutil
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from yolo2dpu.common._console import track
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_json, replacing, write_json
from yolo2dpu.datasets._downloads import cache_folder, fetch
from yolo2dpu.datasets._images import Examined, examine
from yolo2dpu.datasets._json_stream import stream_items

_SERVER = "http://images.cocodataset.org"
_ARCHIVE = "annotations/annotations_trainval2017.zip"
_CONNECTIONS = 8


def annotations(split: str) -> Path:
    member = f"annotations/instances_{split}.json"
    path = cache_folder() / "coco" / member
    if not path.is_file():
        archive = fetch(f"coco/{_ARCHIVE}", [f"{_SERVER}/{_ARCHIVE}"], is_sound=zipfile.is_zipfile)
        try:
            with zipfile.ZipFile(archive) as files, replacing(path) as partial, partial.open("wb") as file:
                shutil.copyfileobj(files.open(member), file)
        except (zipfile.BadZipFile, zipfile.zlib.error, KeyError):  # type: ignore[attr-defined]
            archive.unlink()
            raise UserError(f"{archive} was damaged and is now removed. Run the command again.") from None
    return path


def image_ids(split: str) -> list[int]:
    """Kept beside the annotations, which take several seconds to read."""
    path = cache_folder() / "coco" / f"{split}_ids.json"
    if not path.is_file():
        write_json(path, {"ids": sorted(int(image["id"]) for image in stream_items(annotations(split), "images.item"))})
    return list(read_json(path)["ids"])


def fetch_images(split: str, ids: Sequence[int]) -> list[str]:
    def fetch_one(image_id: int) -> str:
        name = f"{split}/{image_id:012}.jpg"
        return str(fetch(f"coco/{name}", [f"{_SERVER}/{name}"], None, _decodes, show_progress=False))

    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        return list(track(pool.map(fetch_one, ids), "downloading images", [1] * len(ids)))
    finally:
        pool.shutdown(cancel_futures=True)


def _decodes(path: Path) -> bool:
    return isinstance(examine(path), Examined)
