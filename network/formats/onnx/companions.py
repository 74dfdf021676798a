"""What exporters write down beside the graph: Ultralytics' metadata, and PaddleDetection's infer_cfg.yml."""

import ast
import re
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto

from yolo2dpu.board.model.preprocessing import CORNER, STRETCH
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_yaml
from yolo2dpu.network.pixels import Pixels

_MOST_CHARACTERS = 1 << 20
_SMALL_NUMBER = r"[0-9]{1,4}"


class Metadata(NamedTuple):
    """What Ultralytics' exporter states of a model. Each field is empty or None if the file lacks it."""

    class_names: tuple[str, ...]
    task: str | None
    keypoint_shape: tuple[int, ...]  # keypoints, and channels for each
    end_to_end: bool | None  # whether the file holds a one-to-one head
    stride: int | None  # of the coarsest head


def read_metadata(model: ModelProto) -> Metadata:
    """Read Ultralytics' metadata."""
    stored = {each.key: each.value for each in model.metadata_props}
    return Metadata(
        _class_names(stored.get("names", "[]")),
        stored.get("task"),
        tuple(map(int, re.findall(_SMALL_NUMBER, stored.get("kpt_shape", "")))),
        {"True": True, "False": False}.get(stored.get("end2end", "")),
        int(stored["stride"]) if re.fullmatch(_SMALL_NUMBER, stored.get("stride", "")) else None,
    )


def _class_names(text: str) -> tuple[str, ...]:
    """Read class names that are written as a Python list, or a dictionary by their indices."""
    limits.enforce(len(text), _MOST_CHARACTERS, "the characters of its names", "Export it again.")
    try:
        names = ast.literal_eval(text)  # which runs nothing
        return tuple(str(names[index]) for index in range(len(names)))
    except (ValueError, SyntaxError, KeyError, TypeError, MemoryError, RecursionError):
        raise UserError("the class names in its metadata are damaged. Export it again.") from None


class PaddleConfig(NamedTuple):
    """What a PaddleDetection export needs from its infer_cfg.yml."""

    names: tuple[str, ...]
    resize: str
    pixels: Pixels


def read_paddle_config(path: Path) -> PaddleConfig:
    """Read the class names and the preprocessing in an infer_cfg.yml."""
    content = read_yaml(path)
    try:
        steps = {step["type"]: step for step in content["Preprocess"]}
        resize = CORNER if steps["Resize"]["keep_ratio"].lower() == "true" else STRETCH
        pixels = _paddle_pixels(steps.get("NormalizeImage", {"is_scale": "false", "norm_type": "none"}))
        return PaddleConfig(tuple(map(str, content["label_list"])), resize, pixels)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise UserError(f"{path} lacks its Resize, its mean and std, or its label_list. Export it again.") from None


def _paddle_pixels(step: dict[str, Any]) -> Pixels:
    """The pixels that a NormalizeImage step gives. Raises ValueError if a deviation is not positive."""
    input_range = 1 if step.get("is_scale", "true").lower() == "true" else 255
    if step.get("norm_type") == "none":
        return Pixels("rgb", input_range, (0.0,), (1.0,))
    mean = tuple(map(float, step["mean"]))
    std = tuple(map(float, step["std"]))
    if min(std) <= 0:
        raise ValueError
    return Pixels("rgb", input_range, mean, std)
