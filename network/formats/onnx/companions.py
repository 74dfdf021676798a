"""What exporters write down beside the graph: Ultralytics' metadata, and PaddleDetection's infer_cfg.yml."""

import ast
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from yolo2dpu.board.model.preprocessing import CORNER, STRETCH
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_yaml
from yolo2dpu.network.pixels import Pixels

_MOST_CHARACTERS = 1 << 20


def stored_names(model: ModelProto) -> tuple[str, ...]:
    metadata = {each.key: each.value for each in model.metadata_props}
    if metadata.get("task", "detect") != "detect":
        raise UserError(f"its task is {metadata['task']}, and only boxes can be decoded. Train it with task=detect.")
    limits.enforce(len(metadata.get("names", "")), _MOST_CHARACTERS, "the characters of its names", "Export it again.")
    try:
        names = ast.literal_eval(metadata.get("names", "[]"))  # which runs nothing
        return tuple(str(names[index]) for index in range(len(names)))
    except (ValueError, SyntaxError, KeyError, TypeError, MemoryError, RecursionError):
        raise UserError("the class names in its metadata are damaged. Export it again.") from None


class PaddleConfig(NamedTuple):
    names: tuple[str, ...]
    resize: str
    pixels: Pixels


def read_paddle_config(path: Path) -> PaddleConfig:
    content = read_yaml(path)
    try:
        steps = {step["type"]: step for step in content["Preprocess"]}
        normal = steps.get("NormalizeImage", {"is_scale": "false", "norm_type": "none"})
        scaled, kept = (
            text.lower() == "true" for text in (normal.get("is_scale", "true"), steps["Resize"]["keep_ratio"])
        )
        terms = [tuple(map(float, normal[key])) for key in ("mean", "std") if normal.get("norm_type") != "none"]
        mean, std = terms or ((0.0,), (1.0,))
        if min(std) <= 0:
            raise ValueError
        pixels = Pixels("rgb", 1 if scaled else 255, mean, std)
        return PaddleConfig(tuple(map(str, content["label_list"])), CORNER if kept else STRETCH, pixels)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise UserError(f"{path} lacks its Resize, its mean and std, or its label_list. Export it again.") from None
