"""Boxes from a float or quantized model on the workstation, through the board's fitting and decoder."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np

from yolo2dpu.board.detector import Picture, as_bgr, is_file
from yolo2dpu.board.model.decoder import DEFAULT_NMS, DEFAULT_SCORE, Decoder
from yolo2dpu.board.model.description import DESCRIPTION_VERSION
from yolo2dpu.board.model.detections import Detection, Detections
from yolo2dpu.board.model.drawing import annotated
from yolo2dpu.board.model.preprocessing import size_of
from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, sha256_of
from yolo2dpu.datasets.images import Examined, examine
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import FLOAT_MODEL, load_float, load_quantized
from yolo2dpu.pipeline.artifacts.schemas import Quantization
from yolo2dpu.pipeline.engine.failures import plain_errors


class Network:
    """A built model on the workstation. `load` makes one."""

    def __init__(self, model: Model, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS) -> None:
        model.require_heads("Finding boxes")
        self.classes = model.classes
        self._preprocessor = model.preprocessor
        self._run = runner(model.graph)
        with plain_errors():
            self._decoder = Decoder(model.description, score, nms)

    def detect(self, image: Picture) -> Detections:
        """`image` is a path, a PIL image, or a BGR array as OpenCV gives it. A notebook shows the result drawn."""
        self._last = _picture(image)
        (found,) = find_boxes(self, [self._last])
        found.show_on(self._last)
        return found


def draw(image: Picture, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of the picture with its boxes, as a BGR array. One under 320 pixels is enlarged."""
    return annotated(_picture(image), detections)


def _picture(image: Picture) -> np.ndarray:
    with plain_errors():
        return _pixels(Path(str(image))) if is_file(image) else as_bgr(image)


def _pixels(path: Path) -> np.ndarray:
    if not isinstance(found := examine(path), Examined):
        raise found
    return found.photo.pixels()


def find_boxes(network: Network, pictures: Sequence[np.ndarray]) -> list[Detections]:
    heads = network._run(np.stack([network._preprocessor.preprocess(picture) for picture in pictures]))
    return [
        network._decoder.decode([head[index] for head in heads], [1] * len(heads), size_of(picture))
        for index, picture in enumerate(pictures)
    ]


def load(
    out: str | PathLike[str] = "out", *, quantized: bool = True, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS
) -> Network:
    """The model in an output folder: its int8 form on the DPU's simulator, or else the float one."""
    model = load_quantized(Path(out)) if quantized else load_float(Path(out))
    with suppress(UserError, OSError):  # a folder need not hold both
        made, original = Quantization.read(Path(out)), Path(out, FLOAT_MODEL)
        same = made.model == read_json(Path(out, "model.json"), DESCRIPTION_VERSION) and (
            not made.float_sha256 or made.float_sha256 == sha256_of(original)
        )
        if not same:
            warn(f"the float and int8 models in {out} are of two different runs. Run `quantize` again.")
    return Network(model, score, nms)
