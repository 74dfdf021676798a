"""COCO 2017 by download: the annotation archive, and only those images that are wanted."""

import shutil
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from yolo2dpu.common.console import track
from yolo2dpu.common.files import read_json, replacing, write_json
from yolo2dpu.datasets.downloads import cache_folder, fetch
from yolo2dpu.datasets.images import Examined, examine
from yolo2dpu.datasets.json_stream import stream_items

# One bucket by two names. Its own name has no valid certificate.
_SERVERS = "https://s3.amazonaws.com/images.cocodataset.org", "http://images.cocodataset.org"
_ARCHIVE = "annotations/annotations_trainval2017.zip"
_ARCHIVE_SHA256 = "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268"
_CONNECTIONS = 8


def annotations(split: str, kind: str = "instances") -> Path:
    """The cached file of "instances" or "person_keypoints" for "train2017" or "val2017", downloaded if need be."""
    member = f"annotations/{kind}_{split}.json"
    path = cache_folder() / "coco" / member
    if not path.is_file():
        archive = fetch(f"coco/{_ARCHIVE}", _urls(_ARCHIVE), _ARCHIVE_SHA256)
        with zipfile.ZipFile(archive) as files, replacing(path) as partial, partial.open("wb") as file:
            shutil.copyfileobj(files.open(member), file)
    return path


def image_ids(split: str) -> list[int]:
    """The sorted ids of a split's images. They are cached, since the annotations take several seconds to read."""
    path = cache_folder() / "coco" / f"{split}_ids.json"
    if not path.is_file():
        write_json(path, {"ids": sorted(int(image["id"]) for image in stream_items(annotations(split), "images.item"))})
    return list(read_json(path)["ids"])


def fetch_images(split: str, ids: Sequence[int]) -> list[str]:
    """The cached files of a split's images with these ids. Those that are missing are downloaded in parallel."""

    def fetch_one(image_id: int) -> str:
        """The path of one image in the cache."""
        name = f"{split}/{image_id:012}.jpg"
        return str(fetch(f"coco/{name}", _urls(name), is_valid=_decodes, show_progress=False))

    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        return list(track(pool.map(fetch_one, ids), "downloading images", [1] * len(ids)))
    finally:
        pool.shutdown(cancel_futures=True)


def _urls(name: str) -> list[str]:
    return [f"{server}/{name}" for server in _SERVERS]


def _decodes(path: Path) -> bool:
    return isinstance(examine(path), Examined)
