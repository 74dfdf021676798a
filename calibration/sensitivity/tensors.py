"""What each channel holds and how much it matters, tallied over the calibration images."""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.calibration.sensitivity.hooks import Hook, measure
from yolo2dpu.common.checkpoints import Arrays, Checkpoints
from yolo2dpu.network.graph import Graph, only_moves_values
from yolo2dpu.network.loops import kernel
from yolo2dpu.network.model import Model

# Magnitudes are binned by their float32 exponent and top two mantissa bits, from 2**-16 to 2**16.
_BIN_SHIFT, _FIRST_BIN, _BINS = 21, (127 - 16) * 4, 128
_BIN_CENTRES = ((2 * (np.arange(_BINS) + _FIRST_BIN) + 1) << _BIN_SHIFT - 1).astype(np.int32).view(np.float32)
_UNSEEN_SHARE = 0.03  # a channel that these images left idle may matter on others


@dataclass(frozen=True, eq=False)
class TensorSensitivity:
    """About one layer's output. Errors are those of `total_error`, per image and per unit of variance."""

    magnitudes: np.ndarray  # [channels, bins]
    stakes: np.ndarray  # [channels, bins]: the error from noise on the values of that magnitude
    power: np.ndarray  # [channels]: the mean square
    sum_stakes: np.ndarray  # [channels]: the error from noise before the activation
    bias_stakes: np.ndarray  # [channels]: the error from one offset on the whole channel
    loss_stakes: np.ndarray  # [channels]: the error from setting the channel to zero
    pixels: np.ndarray  # [images, height, width]: where the noise before the activation counts

    @property
    def noise_stakes(self) -> np.ndarray:
        return np.asarray(self.stakes.sum(axis=1))

    def with_mirror_images(self) -> "TensorSensitivity":
        return replace(self, pixels=np.concatenate([self.pixels, self.pixels[:, :, ::-1]]))

    def repeated(self, copies: np.ndarray) -> "TensorSensitivity":
        """The findings once each channel stands that many times, and is read as their mean."""
        stakes = {name: getattr(self, name) / copies**2 for name in ("sum_stakes", "bias_stakes", "loss_stakes")}
        parts = stakes | {
            "stakes": self.stakes / copies[:, None] ** 2,
            "magnitudes": self.magnitudes,
            "power": self.power,
        }
        return replace(self, **{name: values.repeat(copies, axis=0) for name, values in parts.items()})

    def scaled(self, scales: np.ndarray) -> "TensorSensitivity":
        """The findings once each channel is multiplied by its scale."""
        squares = scales**2
        return replace(
            self,
            magnitudes=self.magnitudes * scales[:, None],
            stakes=self.stakes / squares[:, None],
            power=self.power * squares,
            sum_stakes=self.sum_stakes / squares,
            bias_stakes=self.bias_stakes / squares,
        )


Sensitivities = dict[str, TensorSensitivity]  # for each layer that computes values, and so rounds them


def survey(model: Model, images: np.ndarray, seed: int, checkpoints: Checkpoints) -> Sensitivities:
    tallies = checkpoints.remember(
        "survey", lambda: measure(model, images, seed, survey_gauge(model.graph, len(images)))
    )
    return read_survey(model.graph, tallies)


def read_survey(graph: Graph, tallies: Arrays) -> Sensitivities:
    return {name: _findings(*(tallies[f"{name}:{part}"] for part in _PARTS)) for name in _computing(graph)}


_PARTS = "histogram", "sums", "pixels"


def _computing(graph: Graph) -> list[str]:
    return [layer.name for layer in graph.layers if not only_moves_values(layer)]


def survey_gauge(graph: Graph, images: int) -> tuple[Hook, Arrays]:
    tallies: Arrays = {}
    for name in _computing(graph):
        height, width, channels = graph.shapes[name]
        shapes = (channels, _BINS, 2), (4, channels), (images, height, width)
        tallies |= {f"{name}:{part}": np.zeros(shape, np.float32) for part, shape in zip(_PARTS, shapes, strict=True)}

    def tally(name: str, part: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        histogram, sums, pixels = (tallies[f"{name}:{key}"] for key in _PARTS)
        slope = np.float32(activation.slope if (activation := graph[name].activation) else 1)
        _tally(values, values.view(np.int32), gradients, slope, histogram, sums, pixels[part].reshape(len(values), -1))

    return Hook(_computing(graph), tally, images), tallies


@kernel()
def _tally(
    values: np.ndarray,
    bits: np.ndarray,
    gradients: np.ndarray,
    slope: np.float32,
    histogram: np.ndarray,
    sums: np.ndarray,
    pixels: np.ndarray,
) -> None:
    images, count, channels = values.shape
    for image in range(images):
        own = np.zeros((4, channels), np.float32)
        for pixel in range(count):
            total = np.float32(0)
            for channel in range(channels):
                value, gradient = values[image, pixel, channel], gradients[image, pixel, channel]
                before = gradient * (np.float32(1) if value > 0 else slope)
                total += before * before
                own[0, channel] += value * value
                own[1, channel] += before * before
                own[2, channel] += before
                own[3, channel] += gradient * value
                index = min(max(((bits[image, pixel, channel] & 0x7FFFFFFF) >> _BIN_SHIFT) - _FIRST_BIN, 0), _BINS - 1)
                histogram[channel, index, 0] += np.float32(1)
                histogram[channel, index, 1] += gradient * gradient * (value != 0)  # zero is never rounded
            pixels[image, pixel] = total
        sums[0] += own[0] / count
        sums[1] += own[1]
        sums[2:] += own[2:] ** 2


def _findings(histogram: np.ndarray, sums: np.ndarray, pixels: np.ndarray) -> TensorSensitivity:
    images = len(pixels)
    counts, stakes = histogram.astype(np.float64).transpose(2, 0, 1)
    power, sum_stakes, bias_stakes, loss_stakes = sums.astype(np.float64) / images
    power = power + 1e-4 * power.mean() + 1e-20

    def with_floor(found: np.ndarray) -> np.ndarray:
        return np.asarray(found + _UNSEEN_SHARE * (found * power).mean() / (power + power.mean()) + 1e-20)

    # A value that mattered nowhere here is still given a part of its channel's average stake.
    seen = stakes.sum(axis=1) / images
    stakes = stakes / images + (with_floor(seen) - (1 - _UNSEEN_SHARE) * seen)[:, None] * counts / counts.sum(
        axis=1, keepdims=True
    )
    magnitudes = np.broadcast_to(_BIN_CENTRES.astype(np.float64), stakes.shape)
    return TensorSensitivity(
        magnitudes, stakes, power, with_floor(sum_stakes), with_floor(bias_stakes), loss_stakes, pixels
    )
