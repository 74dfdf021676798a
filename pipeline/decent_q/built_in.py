"""The vendor's own feeders, `--input_fn default` and `--input_fn random`."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from yolo2dpu.board.model.preprocessing import STRETCH, Preprocessor
from yolo2dpu.common import limits
from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines
from yolo2dpu.datasets.images import Examined, examine
from yolo2dpu.network.graph import Shape

Feeder = Callable[[int], np.ndarray]  # from the iteration to its batch

_DEFAULT_BATCH_SIZE = 10


def built_in_feeder(flags: argparse.Namespace, shape: Shape) -> Feeder:
    """The feeder that --input_fn names, for images of `shape`: uniform noise in 0..1, or the listed images."""
    batch_size = flags.batch_size or _DEFAULT_BATCH_SIZE
    limits.enforce(batch_size * int(np.prod(shape)), limits.TENSOR_VALUES, "values in a batch", "Lower --batch_size.")
    if flags.input_fn == "random":
        warn("--input_fn random calibrates on noise. The result is good for timing, and not for detecting.")
        return lambda iteration: np.random.default_rng(iteration).random((batch_size, *shape), np.float32)
    return _image_feeder(flags, shape, batch_size)


def _image_feeder(flags: argparse.Namespace, shape: Shape, batch_size: int) -> Feeder:
    """A feeder of the images in --image_list, stretched and normalized. It starts again when the list runs out."""
    if not flags.image_list or shape.channels not in (1, 3):
        raise UserError("--input_fn default needs --image_list, and an RGB or grey model. Or give module.function.")
    folder = flags.image_dir or Path()
    paths = [folder / _image_name(line) for _, line in read_lines(flags.image_list)]
    if not paths:
        raise UserError(f"{flags.image_list} lists no images. Give one a line.")
    means = _per_channel("means", flags.means or "0", shape.channels)
    scales = _per_channel("scales", flags.scales or "1", shape.channels)
    if not flags.scales:
        warn("without --scales the model is fed 0..255. If it takes 0..1, add --scales 0.00392.")
    say("INFO: Images are read as RGB or grey, stretched to the input, and fed as (value - means) * scales.")
    preprocessor = Preprocessor(shape.width, shape.height, shape.channels, STRETCH, padding=0)

    def read_image(index: int) -> np.ndarray:
        """Read and stretch the image at that place in the list, counting round."""
        found = examine(paths[index % len(paths)])
        if not isinstance(found, Examined):
            raise UserError(f"{found}. Check --image_dir and --image_list.")
        return preprocessor.preprocess(found.photo.pixels())

    def batch(iteration: int) -> np.ndarray:
        """The normalized images of one iteration."""
        first = iteration * batch_size
        images = np.stack([read_image(first + index) for index in range(batch_size)])
        return np.asarray((images - means) * scales)

    return batch


def _image_name(line: str) -> str:
    """The file's name in a line of --image_list, without the class number that may follow it."""
    name, *label = line.rsplit(maxsplit=1)
    return name if label and label[0].isdigit() else line


def _per_channel(flag: str, text: str, channels: int) -> np.ndarray:
    """Parse a flag's value, which is one number or one for each channel, into a float32 for each channel."""
    try:
        return np.broadcast_to(np.asarray_chkfinite(text.split(","), np.float32), channels)
    except ValueError:
        raise UserError(
            f"--{flag} {text} is not one number, or one for each of {channels} channels. Correct it."
        ) from None
