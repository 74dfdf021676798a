"""Boxes from a float or quantized model on the workstation, through the board's own preprocessor and decoder."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np

from yolo2dpu.board.model.decoder import DEFAULT_NMS, DEFAULT_SCORE, Decoder
from yolo2dpu.board.model.description import DESCRIPTION_VERSION
from yolo2dpu.board.model.detections import Detection, Detections
from yolo2dpu.board.model.drawing import annotated
from yolo2dpu.board.model.preprocessing import Size, size_of
from yolo2dpu.board.model.tiling import Tiling, tile_count, tiles_of
from yolo2dpu.board.sources.pictures import Picture, as_bgr, is_file
from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, sha256_of
from yolo2dpu.common.machine import slices
from yolo2dpu.datasets.images import Examined, examine, inputs_of
from yolo2dpu.network.model import Model
from yolo2dpu.network.runner import runner
from yolo2dpu.pipeline.artifacts.loaders import FLOAT_MODEL, load_float, load_quantized
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.fonts import use_fonts

_INPUTS_AT_ONCE = 16  # unless one picture has more tiles


class BatchDetector:
    """Preprocesses a batch of pictures, in tiles if the model has them, runs the model, and decodes the boxes."""

    def __init__(self, model: Model, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS) -> None:
        model.require_heads("Finding boxes")
        self._preprocessor = model.preprocessor
        self._tiling = model.tiling
        self._run = runner(model.graph)
        with plain_errors():
            self._decoder = Decoder(model.description, score, nms)

    def detect(self, pictures: Sequence[np.ndarray]) -> list[Detections]:
        """The boxes on each BGR picture, in its own pixels, best first."""
        found = []
        for batch in slices(len(pictures), max(_INPUTS_AT_ONCE // tile_count(self._tiling), 1)):
            inputs = [inputs_of(picture, self._preprocessor, self._tiling) for picture in pictures[batch]]
            sizes = list(map(size_of, pictures[batch]))
            found += decode_pictures(self._decoder, self._run(np.concatenate(inputs)), sizes, self._tiling)
        return found


def decode_pictures(
    decoder: Decoder, outputs: Sequence[np.ndarray], sizes: Sequence[Size], tiling: Tiling | None
) -> list[Detections]:
    """The boxes of pictures of those `sizes`, from a runner's outputs for each one's tiles in turn."""
    scales = [1] * len(outputs)  # a runner's outputs are real values already
    each_input = zip(*outputs, strict=True)
    found = []
    for size in sizes:
        tiles = tiles_of(tiling, size)
        found.append(decoder.decode_tiles([next(each_input) for _ in tiles], scales, tiles))
    return found


class Network:
    """A built model on the workstation. `load` makes one. `classes` has the names of its classes."""

    def __init__(self, model: Model, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS) -> None:
        self._detector = BatchDetector(model, score, nms)
        self.classes = model.classes
        use_fonts()  # for whoever draws its boxes

    def detect(self, image: Picture) -> Detections:
        """Find the boxes on a path, a PIL image, or a BGR array as OpenCV gives it. A notebook shows them drawn."""
        self._last_picture = _as_pixels(image)  # kept here, because the result refers to it only weakly
        (found,) = self._detector.detect([self._last_picture])
        found.show_on(self._last_picture)
        return found


def load(
    out: str | PathLike[str] = "out", *, quantized: bool = True, score: float = DEFAULT_SCORE, nms: float = DEFAULT_NMS
) -> Network:
    """Load the model in an output folder: its int8 form on the DPU's simulator, or else the float one.

    `score` is the least that a box must have, and `nms` the IoU at which a better box of its class suppresses it.
    """
    folder = Path(out)
    model = load_quantized(folder) if quantized else load_float(folder)
    with suppress(UserError, OSError):  # a folder need not hold both
        if not _is_quantized_from_its_float_model(folder):
            warn(f"the float and int8 models in {out} are of two different runs. Run `quantize` again.")
    return Network(model, score, nms)


def draw(image: Picture, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of the picture with its boxes, as a BGR array. One under 320 pixels is enlarged."""
    use_fonts()
    return annotated(_as_pixels(image), detections)


def _is_quantized_from_its_float_model(out: Path) -> bool:
    """Whether an output folder's int8 model was made from the float model that is there now."""
    quantization = Quantization.read(out)
    if quantization.model != read_json(out / "model.json", DESCRIPTION_VERSION):
        return False
    return not quantization.float_sha256 or quantization.float_sha256 == sha256_of(out / FLOAT_MODEL)


def _as_pixels(image: Picture) -> np.ndarray:
    """A path, a PIL image or an array as BGR pixels. A file is read as the tasks read it, so it may be a phone's."""
    with plain_errors():
        if not is_file(image):
            return as_bgr(image)
        result = examine(Path(str(image)))
        if not isinstance(result, Examined):
            raise result
        return result.photo.pixels()
