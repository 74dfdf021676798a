"""The keypoints and masks of COCO's annotations and results. A malformed one raises one of Python's own errors."""

from array import array
from typing import Any

from yolo2dpu.common import limits
from yolo2dpu.datasets.labels.base import ObjectShape, Rle, number, outline_length

_FEWEST_POLYGON_VALUES = 6
_FARTHEST = 1e5  # pixels
_LONGEST_OUTLINE = 1e6  # pixels
# A character of a compressed RLE holds five bits of a number, above the character "0".
_FIRST_CHARACTER = 48
_BITS = 5
_MORE = 0x20  # the number goes on in the next character
_SIGN = 0x10
_MOST_CHARACTERS = 6  # of one number, which is enough for any picture. pycocotools misreads a longer one


def read_keypoints(entry: Any) -> ObjectShape:
    """An entry's keypoints, if it has any, and its object's area, by which OKS is scaled."""
    keypoints = array("d", map(number, entry.get("keypoints") or ()))
    if len(keypoints) % 3:
        raise ValueError("keypoints")
    return ObjectShape(keypoints=keypoints, area=max(number(entry.get("area") or 0), 0))


def read_segmentation(entry: Any) -> ObjectShape:
    """An entry's mask, if it has one: as polygons, or as RLE in either of its forms."""
    segmentation = entry.get("segmentation") or []
    if isinstance(segmentation, dict):
        return ObjectShape(rle=_read_rle(segmentation))
    polygons = [array("d", map(number, polygon)) for polygon in segmentation]
    for polygon in polygons:
        is_far = max(map(abs, polygon), default=0) > _FARTHEST
        if len(polygon) % 2 or is_far or outline_length(polygon) > _LONGEST_OUTLINE:
            raise ValueError("segmentation")
    return ObjectShape(polygons=[polygon for polygon in polygons if len(polygon) >= _FEWEST_POLYGON_VALUES])


def _read_rle(stored: dict[str, Any]) -> Rle:
    """An RLE in its compressed form. Its runs must fill its size, since pycocotools may hang or crash if not."""
    from pycocotools import mask as coco_masks

    height, width = map(int, stored["size"])
    counts = stored["counts"]
    runs = _runs_of(counts) if isinstance(counts, str) else list(map(int, counts))
    if not (height > 0 and 0 < height * width <= limits.IMAGE_PIXELS and sum(runs) == height * width):
        raise ValueError("segmentation")
    if min(runs) < 0:
        raise ValueError("segmentation")
    if not isinstance(counts, str):
        counts = coco_masks.frPyObjects({"size": [height, width], "counts": runs}, height, width)["counts"].decode()
    return {"size": [height, width], "counts": counts}


def _runs_of(text: str) -> list[int]:
    """The lengths of the runs in a compressed RLE. From the fourth on, each is stored less the one two before it."""
    runs: list[int] = []
    value = 0
    characters = 0
    for character in text.encode("ascii"):
        code = character - _FIRST_CHARACTER
        if not 0 <= code < 2 * _MORE or characters == _MOST_CHARACTERS:
            raise ValueError("counts")
        value |= (code % _MORE) << (_BITS * characters)
        characters += 1
        if code & _MORE:
            continue
        if code & _SIGN:
            value -= 1 << (_BITS * characters)
        runs.append(value + runs[-2] if len(runs) > 2 else value)
        value = 0
        characters = 0
    if characters:
        raise ValueError("counts")
    return runs
