"""The sensitivity of every tensor, summed over the calibration images by channel, by magnitude and by pixel."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.sensitivity.hooks import Observer
from yolo2dpu.calibration.subsampling import pixel_step
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.network.graph import Graph, only_moves_values
from yolo2dpu.network.loops import compiled
from yolo2dpu.network.rewrites.piecewise import SMOOTH_FUNCTIONS

# Magnitudes are binned by their float32 exponent and top two mantissa bits, from 2**-16 to 2**16.
_MAGNITUDE_BITS = 0x7FFFFFFF  # all but the sign
_BIN_SHIFT = 21
_FIRST_BIN = (127 - 16) * 4  # the exponent's bias is 127, and an octave has four bins
_BINS = 128
_BIN_STARTS = (_FIRST_BIN + np.arange(_BINS)) << _BIN_SHIFT
_BIN_CENTRES = (_BIN_STARTS + (1 << _BIN_SHIFT) // 2).astype(np.int32).view(np.float32)

# The rows of a tensor's sums for each channel.
_MEAN_SQUARE = 0
_PRE_ACTIVATION = 1
_OFFSET = 2
_REMOVAL = 3
_ROWS = 4

_UNSEEN_SHARE = 0.03  # of the usual sensitivity: a channel that these images left idle may matter on others
_LEAST_MEAN_SQUARE = 1e-4  # as a share of the tensor's
_MOST_PIXELS = 1 << 17  # of a tensor, that get a weight
_UNIFORM_SHARE = 0.2  # of the pixels' weight, spread evenly so that the background stays background


@dataclass(frozen=True, eq=False)
class TensorSensitivity:
    """How sensitive the detections are to one layer's result.

    A sensitivity is the head error, for one image, that noise of unit variance causes.
    """

    magnitudes: np.ndarray  # [channels, bins]: the absolute value that each bin stands for
    by_magnitude: np.ndarray  # [channels, bins]: to noise on the values of that magnitude
    mean_square: np.ndarray  # [channels]: of the values
    pre_activation: np.ndarray  # [channels]: to noise on the sums, before the activation
    offset: np.ndarray  # [channels]: to one offset on all of a channel's sums, as an error in its bias is
    removal_error: np.ndarray  # [channels]: the head error from setting the channel to zero
    by_pixel: np.ndarray  # [images, height, width]: to noise on a pixel's sums

    @property
    def by_channel(self) -> np.ndarray:
        """[channels]: the sensitivity to noise on all of a channel's values, as rounding them is."""
        return np.asarray(self.by_magnitude.sum(axis=1))

    def with_mirror_images(self) -> "TensorSensitivity":
        """The sensitivity for the images followed by their mirror images, whose pixels are taken to mirror theirs."""
        return replace(self, by_pixel=np.concatenate([self.by_pixel, self.by_pixel[:, :, ::-1]]))

    def take(self, channels: np.ndarray) -> "TensorSensitivity":
        """The sensitivity of only those channels, in that order. A channel may be named more than once."""
        return TensorSensitivity(
            self.magnitudes[channels],
            self.by_magnitude[channels],
            self.mean_square[channels],
            self.pre_activation[channels],
            self.offset[channels],
            self.removal_error[channels],
            self.by_pixel,
        )

    def repeated(self, copies: np.ndarray) -> "TensorSensitivity":
        """The sensitivity once each channel stands `copies` times, and is read as the mean of those."""
        squares = copies**2
        shared = replace(
            self,
            by_magnitude=self.by_magnitude / squares[:, None],
            pre_activation=self.pre_activation / squares,
            offset=self.offset / squares,
            removal_error=self.removal_error / squares,
        )
        return shared.take(np.arange(len(copies)).repeat(copies))

    def scaled(self, scales: np.ndarray) -> "TensorSensitivity":
        """The sensitivity once each channel is multiplied by its scale, and its readers divide that out."""
        squares = scales**2
        return replace(
            self,
            magnitudes=self.magnitudes * scales[:, None],
            by_magnitude=self.by_magnitude / squares[:, None],
            mean_square=self.mean_square * squares,
            pre_activation=self.pre_activation / squares,
            offset=self.offset / squares,
        )


Sensitivities = dict[str, TensorSensitivity]  # for each layer that computes values, and so rounds them


def sensitivity_observer(graph: Graph, image_count: int) -> Observer:
    """An observer of every layer that rounds, whose totals `read_sensitivities` reads."""
    names = _rounding_layers(graph)
    totals: Arrays = {}
    for name in names:
        height, width, channels = graph.shapes[name]
        totals[f"{name}:histogram"] = np.zeros((channels, _BINS, 2), np.float32)
        totals[f"{name}:sums"] = np.zeros((_ROWS, channels), np.float32)
        totals[f"{name}:pixels"] = np.zeros((image_count, height, width), np.float32)

    def hook(name: str, part: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        """Add the images `part` to a tensor's totals."""
        histogram, sums, pixels = _totals_of(name, totals)
        activation = graph[name].activation
        slope = np.float32(activation.slope if activation and activation.kind not in SMOOTH_FUNCTIONS else 1)
        own_pixels = pixels[part].reshape(len(values), -1)
        _accumulate(values, values.view(np.int32), gradients, slope, histogram, sums, own_pixels)

    return Observer(names, hook, image_count, totals)


def read_sensitivities(graph: Graph, totals: Arrays) -> Sensitivities:
    """The sensitivities in the totals of a `sensitivity_observer`."""
    return {name: _from_totals(*_totals_of(name, totals)) for name in _rounding_layers(graph)}


class PixelWeights(NamedTuple):
    """The weights in a least-squares fit of every `step`-th pixel of a batch, in row order. Their mean is 1."""

    step: int
    weights: np.ndarray


def pixel_weights(by_pixel: np.ndarray) -> PixelWeights:
    """Weigh pixels mostly by the root of their sensitivity. Of very many, only some are weighed."""
    step = pixel_step(by_pixel.size, by_pixel.shape[2], _MOST_PIXELS)
    roots = np.sqrt(by_pixel.ravel()[::step])
    return PixelWeights(step, (1 - _UNIFORM_SHARE) * roots / (roots.mean() + 1e-30) + _UNIFORM_SHARE)


def _rounding_layers(graph: Graph) -> list[str]:
    """The names of the layers that compute values, and so round them."""
    return [layer.name for layer in graph.layers if not only_moves_values(layer)]


def _totals_of(name: str, totals: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One tensor's totals: by magnitude, by channel and by pixel."""
    return totals[f"{name}:histogram"], totals[f"{name}:sums"], totals[f"{name}:pixels"]


@compiled()
def _accumulate(
    values: np.ndarray,
    bits: np.ndarray,
    gradients: np.ndarray,
    slope: np.float32,
    histogram: np.ndarray,
    sums: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Add some images' values and gradients, each [images, pixels, channels], to a tensor's totals.

    `bits` are the values read as integers, and `slope` is that of the activation's negative side. `histogram` gets a
    count and a squared gradient for each channel and magnitude, `sums` its rows for each channel, and `pixels` the
    squared gradient of each pixel's sums.
    """
    image_count, pixel_count, channels = values.shape
    for image in range(image_count):
        own = np.zeros((_ROWS, channels), np.float32)
        for pixel in range(pixel_count):
            total = np.float32(0)
            for channel in range(channels):
                value = values[image, pixel, channel]
                gradient = gradients[image, pixel, channel]
                sum_gradient = gradient * (np.float32(1) if value > 0 else slope)
                total += sum_gradient * sum_gradient
                own[_MEAN_SQUARE, channel] += value * value
                own[_PRE_ACTIVATION, channel] += sum_gradient * sum_gradient
                own[_OFFSET, channel] += sum_gradient
                own[_REMOVAL, channel] += gradient * value
                index = ((bits[image, pixel, channel] & _MAGNITUDE_BITS) >> _BIN_SHIFT) - _FIRST_BIN
                index = min(max(index, 0), _BINS - 1)
                is_rounded = np.float32(1) if value != 0 else np.float32(0)  # zero is exact at any position
                histogram[channel, index, 0] += np.float32(1)
                histogram[channel, index, 1] += gradient * gradient * is_rounded
            pixels[image, pixel] = total
        sums[_MEAN_SQUARE] += own[_MEAN_SQUARE] / pixel_count
        sums[_PRE_ACTIVATION] += own[_PRE_ACTIVATION]
        # These two change all of an image's pixels at once, so their gradients add up before they are squared.
        sums[_OFFSET] += own[_OFFSET] ** 2
        sums[_REMOVAL] += own[_REMOVAL] ** 2


def _from_totals(histogram: np.ndarray, sums: np.ndarray, pixels: np.ndarray) -> TensorSensitivity:
    """Average one tensor's totals over the images, and give what was idle on them a small sensitivity too."""
    image_count = len(pixels)
    counts, squared_gradients = histogram.astype(np.float64).transpose(2, 0, 1)
    means = sums.astype(np.float64) / image_count
    mean_square = means[_MEAN_SQUARE] + _LEAST_MEAN_SQUARE * means[_MEAN_SQUARE].mean() + 1e-20

    # A magnitude that mattered nowhere here still gets a part of its channel's sensitivity, by how often it occurs.
    by_channel = squared_gradients.sum(axis=1) / image_count
    shared_out = _with_floor(by_channel, mean_square) - (1 - _UNSEEN_SHARE) * by_channel
    by_magnitude = squared_gradients / image_count + shared_out[:, None] * counts / counts.sum(axis=1, keepdims=True)
    return TensorSensitivity(
        magnitudes=np.broadcast_to(_BIN_CENTRES.astype(np.float64), by_magnitude.shape),
        by_magnitude=by_magnitude,
        mean_square=mean_square,
        pre_activation=_with_floor(means[_PRE_ACTIVATION], mean_square),
        offset=_with_floor(means[_OFFSET], mean_square),
        removal_error=means[_REMOVAL],
        by_pixel=pixels,
    )


def _with_floor(by_channel: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    """Raise each channel's sensitivity by a small share of what is usual in the tensor for a channel of its size."""
    usual_error = (by_channel * mean_square).mean()
    return np.asarray(by_channel + _UNSEEN_SHARE * usual_error / (mean_square + mean_square.mean()) + 1e-20)
