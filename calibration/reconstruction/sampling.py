"""The rows of each convolution's least-squares problem: which pixels, their inputs, and the teacher's sums there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.sensitivity.tensors import pixel_weights
from yolo2dpu.common.console import track_each
from yolo2dpu.common.machine import parallel_map, slices
from yolo2dpu.network.graph import Conv, Graph, Shape, window_padding
from yolo2dpu.network.integer_products import ZERO
from yolo2dpu.network.loops import compiled
from yolo2dpu.network.runner import IMAGES_AT_ONCE, sums_runner

_MOST_ROWS = 24_000
_ROWS_PER_PIXEL = 3  # at most. More than one, or a small layer would lose much of its background
_PATCH_BYTES = 8_000_000  # that are cheap to multiply
_ROWS_OF_A_LONG_FILTER = 12_000  # or one for each pixel, if that is fewer
_ROWS_AT_ONCE = 1024
_PACKED_RANGE = 32_000  # the int16 that a column's largest sum becomes


class Draw(NamedTuple):
    """The pixels of a convolution's result that it is solved on."""

    pixels: np.ndarray  # ascending indices into [images, height, width], of which any may repeat
    distinct: float  # how many independent rows they are worth


def draw_pixels(conv: Conv, by_pixel: np.ndarray, random: np.random.Generator) -> Draw:
    """Draw pixels by systematic importance sampling: one that is more sensitive, by `by_pixel`, comes more often.

    All rows then weigh the same, which leaves the patches integers.
    """
    affordable = max(_PATCH_BYTES // conv.weights[..., 0].size, min(_ROWS_OF_A_LONG_FILTER, by_pixel.size))
    count = min(affordable, _MOST_ROWS, _ROWS_PER_PIXEL * by_pixel.size)
    step, weights = pixel_weights(by_pixel)
    totals = weights.cumsum(dtype=np.float64)
    places = (np.arange(count) + random.random(count)) * (totals[-1] / count)
    pixels = step * np.searchsorted(totals, places).clip(max=len(totals) - 1)
    _, repeats = np.unique(pixels, return_counts=True)
    return Draw(pixels, count**2 / float(np.square(repeats).sum()))


class PackedSums(NamedTuple):
    """Some rows of float sums in int16, with a step for each column. YOLOv3's would take over a gigabyte in float32."""

    integers: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "PackedSums":
        """Pack [rows, outputs] of float32."""
        steps = np.abs(rows).max(axis=0, initial=1e-30) / np.float32(_PACKED_RANGE)
        return cls(np.rint(rows / steps).astype(np.int16), steps)


def unpacked(parts: Sequence[PackedSums]) -> np.ndarray:
    """The rows of all `parts` in turn, in float32."""
    return np.concatenate([part.integers * part.steps for part in parts])


def teacher_sums(teacher: Graph, images: np.ndarray, draws: Mapping[str, Draw]) -> dict[str, Sequence[PackedSums]]:
    """Each convolution's float sums at its drawn pixels, in a part for each image, from one pass over the images."""
    run = sums_runner(teacher, list(draws))

    def gather(image: int) -> list[PackedSums]:
        """Run one image, and return its rows of every convolution."""
        parts = []
        for draw, values in zip(draws.values(), run(images[image]), strict=True):
            by_pixel = values.reshape(-1, values.shape[-1])
            first = image * len(by_pixel)
            own = slice(*np.searchsorted(draw.pixels, [first, first + len(by_pixel)]))
            parts.append(PackedSums.of(by_pixel[draw.pixels[own] - first]))
        return parts

    by_image = []
    for part in track_each(slices(len(images), IMAGES_AT_ONCE), "running the float model"):
        by_image += parallel_map(gather, range(part.start, part.stop))
    return dict(zip(draws, zip(*by_image, strict=True), strict=True))


def patches_at(conv: Conv, inputs: np.ndarray, result: Shape, pixels: np.ndarray) -> np.ndarray:
    """The windows of int8 `inputs` that a convolution reads for `pixels`, as uint8 [pixels, taps, channels]."""
    (top, _), (left, _) = window_padding(conv, Shape(*inputs.shape[1:]))
    images, rows, columns = np.unravel_index(pixels, (len(inputs), result.height, result.width))
    corners = np.stack([images, rows * conv.stride[0] - top, columns * conv.stride[1] - left], axis=1)
    patches = np.empty((len(pixels), *conv.size, inputs.shape[3]), np.uint8)
    unsigned = inputs.view(np.uint8)
    parallel_map(lambda part: _gather(unsigned, corners[part], patches[part]), slices(len(pixels), _ROWS_AT_ONCE))
    return patches.reshape(len(pixels), -1, inputs.shape[3])


@compiled()
def _gather(inputs: np.ndarray, corners: np.ndarray, patches: np.ndarray) -> None:
    """Copy the window at each of `corners`, an image, a row and a column, with zeros beyond the edges."""
    for index in range(len(patches)):
        for down in range(patches.shape[1]):
            for across in range(patches.shape[2]):
                row = corners[index, 1] + down
                column = corners[index, 2] + across
                out = patches[index, down, across]
                if 0 <= row < inputs.shape[1] and 0 <= column < inputs.shape[2]:
                    pixel = inputs[corners[index, 0], row, column]
                    for channel in range(len(out)):
                        out[channel] = pixel[channel] ^ ZERO
                else:
                    out[:] = ZERO
