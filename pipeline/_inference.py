"""Boxes from a float or quantized model on the workstation, through the board's letterbox and decoder."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from yolo2dpu.board._decoder import DEFAULT_NMS, DEFAULT_SCORE, Decoder, Detection
from yolo2dpu.board._detector import Picture, as_bgr
from yolo2dpu.board._letterbox import letterbox
from yolo2dpu.network._model import Model
from yolo2dpu.network._simulator import runner
from yolo2dpu.pipeline._built import load_float, load_quantized
from yolo2dpu.pipeline._failures import plain_errors


class Network:
    """A built model on the workstation. `load` makes one."""

    def __init__(self, model: Model, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS) -> None:
        model.require_heads("Finding boxes")
        self.classes = model.classes
        self._shape = model.graph.input.shape
        self._run = runner(model.graph)
        with plain_errors():
            self._decoder = Decoder(model.describe(), score, nms)

    def detect(self, image: Picture) -> list[Detection]:
        """`image` is a path, or a BGR array as OpenCV gives it."""
        with plain_errors():
            picture = as_bgr(image)
        return self._decoder.detections(find_boxes(self, [picture])[0])


def find_boxes(network: Network, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The decoder's table for each of a batch of pictures."""
    heads = network._run(np.stack([letterbox(picture, network._shape) for picture in pictures]))
    return [
        network._decoder.table([head[index] for head in heads], [1] * len(heads), (picture.shape[1], picture.shape[0]))
        for index, picture in enumerate(pictures)
    ]


def load(
    out: str | PathLike[str] = "out", *, quantized: bool = True, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS
) -> Network:
    """The model in an output folder: its int8 form on the DPU's simulator, or else the float one."""
    return Network(load_quantized(Path(out)) if quantized else load_float(Path(out)), score, nms)
