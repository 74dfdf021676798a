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

_BATCH_SIZE = 10


def built_in_feeder(flags: argparse.Namespace, shape: Shape) -> Feeder:
    size = flags.batch_size or _BATCH_SIZE
    limits.enforce(size * int(np.prod(shape)), limits.TENSOR_VALUES, "values in a batch", "Lower --batch_size.")
    if flags.input_fn == "random":
        warn("--input_fn random calibrates on noise. The result is good for timing, and not for detecting.")
        return lambda iteration: np.random.default_rng(iteration).random((size, *shape), np.float32)
    if not flags.image_list or shape.channels not in (1, 3):
        raise UserError("--input_fn default needs --image_list, and an RGB or grey model. Or give module.function.")
    paths = [_listed(flags.image_dir or Path(), text) for _, text in read_lines(flags.image_list)]
    if not paths:
        raise UserError(f"{flags.image_list} lists no images. Give one a line.")
    means, scales = (_per_channel(flags, name, usual, shape.channels) for name, usual in (("means", 0), ("scales", 1)))
    if not flags.scales:
        warn("without --scales the model is fed 0..255. If it takes 0..1, add --scales 0.00392.")
    say("INFO: Images are read as RGB or grey, stretched to the input, and fed as (value - means) * scales.")
    preprocessor = Preprocessor(shape.width, shape.height, shape.channels, STRETCH, padding=0)

    def picture(index: int) -> np.ndarray:
        found = examine(paths[index % len(paths)])
        if not isinstance(found, Examined):
            raise UserError(f"{found}. Check --image_dir and --image_list.")
        return preprocessor.preprocess(found.photo.pixels())

    return lambda iteration: (np.stack([picture(iteration * size + index) for index in range(size)]) - means) * scales


def _listed(folder: Path, line: str) -> Path:
    """A class number may follow the name."""
    name, *label = line.rsplit(maxsplit=1)
    return folder / (name if label and label[0].isdigit() else line)


def _per_channel(flags: argparse.Namespace, name: str, usual: int, channels: int) -> np.ndarray:
    text = getattr(flags, name) or str(usual)
    try:
        return np.broadcast_to(np.asarray_chkfinite(text.split(","), np.float32), channels)
    except ValueError:
        raise UserError(
            f"--{name} {text} is not one number, or one for each of {channels} channels. Correct it."
        ) from None
