"""The head error that rounding and clipping one tensor is expected to cause, at any range.

A tensor's range is the largest magnitude that its position can hold.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.tensors import TensorSensitivity
from yolo2dpu.network.arithmetic import HIGHEST
from yolo2dpu.network.graph import Conv, Pair, PiecewiseLinear, Weighted

BIAS_SHARE = 0.1  # of a bias's rounding error, which is what layer-wise reconstruction cannot make up for
_ROUNDING_VARIANCE = 1 / (12 * HIGHEST**2)  # of a tensor whose range is 1
_CLIPPING_PENALTY = 2.5  # neighbours are clipped together, so their errors add up faster than noise does
_LEAST_TOP = 1.0  # below this, a smooth activation is still bending
_HEADROOM = 30  # over the root of the number of values seen
_OCTAVES = 6  # below the largest magnitude, in which a range is sought; each has one position
_BINS_PER_OCTAVE = 64
_BINS = _OCTAVES * _BINS_PER_OCTAVE + 1


class ExpectedError:
    """The expected head error of one tensor, as a function of its range.

    Clipping one of `magnitudes` costs the squared excess times its entry of `clipping_weights`. Rounding costs the
    variance of the rounding noise times the whole tensor's `sensitivity`.
    """

    def __init__(self, magnitudes: np.ndarray, clipping_weights: np.ndarray, sensitivity: float) -> None:
        self._largest = max(float(magnitudes.max(initial=0, where=clipping_weights > 0)), 1e-9)
        self._sensitivity = sensitivity
        may_be_clipped = (magnitudes > self._largest / 2**_OCTAVES) & (clipping_weights > 0)
        values = magnitudes[may_be_clipped].astype(np.float64)
        weights = clipping_weights[may_be_clipped]
        # Running sums of weight * value^n, from the largest value down. They are exact, and only the side of a range
        # on which the values in its own bin lie is not.
        bins = (np.log2(self._largest / values) * _BINS_PER_OCTAVE).astype(int)
        by_bin = np.array([np.bincount(bins, weights * values**n, _BINS) for n in range(3)])
        self._moments = np.pad(by_bin.cumsum(axis=1), [(0, 0), (1, 0)])

    def __call__(self, ranges: np.ndarray) -> np.ndarray:
        """The expected error at each of `ranges`."""
        clipped_bins = np.clip(np.log2(self._largest / ranges) * _BINS_PER_OCTAVE + 0.5, 0, _BINS).astype(int)
        zeroth, first, second = self._moments[:, clipped_bins]
        clipping = second - 2 * ranges * first + ranges**2 * zeroth  # the sum of weight * (value - range)^2
        return np.asarray(clipping + self._sensitivity * _ROUNDING_VARIANCE * ranges**2)

    def best_position(self) -> int:
        """The position with the least expected error."""
        positions, errors = self._by_position(1.0)
        return int(positions[errors.argmin()])

    def least_error(self, gain: float) -> float:
        """The expected error at the best position, once the tensor is multiplied by `gain`."""
        _, errors = self._by_position(gain)
        return float(errors.min())

    def _by_position(self, gain: float) -> tuple[np.ndarray, np.ndarray]:
        """The positions to try for the tensor times `gain`, from the finest that clips nothing, and the errors."""
        first = int(np.floor(np.log2(HIGHEST / (self._largest * gain))))
        positions = first + np.arange(_OCTAVES)
        return positions, self((HIGHEST + 0.5) / 2.0**positions / gain)


def activation_error(tied: Sequence[TensorSensitivity]) -> ExpectedError:
    """The expected error of a group of activations that share one position."""
    magnitudes = np.concatenate([sensitivity.magnitudes * headroom(sensitivity) for sensitivity in tied], axis=None)
    by_magnitude = np.concatenate([sensitivity.by_magnitude for sensitivity in tied], axis=None)
    return ExpectedError(magnitudes, by_magnitude * _CLIPPING_PENALTY, by_magnitude.sum())


def weights_error(state: RefinementState, layer: Weighted) -> ExpectedError:
    """The expected error of a layer's weights. A weight's sensitivity is its sums' times its input's mean square."""
    peaks = weight_peaks(layer)
    mean_square = state.mean_square(layer.inputs[0])
    if peaks.ndim == 2:
        mean_square = mean_square[:, None]
    by_weight = state.sensitivities[layer.name].pre_activation * mean_square
    rows, columns = kernel_size(layer)
    return ExpectedError(peaks, _CLIPPING_PENALTY * by_weight, by_weight.sum() * rows * columns)


def bias_error(state: RefinementState, conv: Conv) -> ExpectedError:
    """The expected error of a convolution's bias."""
    by_channel = state.sensitivities[conv.name].offset
    return ExpectedError(np.abs(conv.bias_or_zeros), by_channel, BIAS_SHARE * by_channel.sum())


def headroom(sensitivity: TensorSensitivity) -> float:
    """The factor by which a tensor's values may reach further on unseen images: more, the fewer values were seen."""
    return float(1 + _HEADROOM / np.sqrt(sensitivity.by_pixel.size))


def channel_ranges(sensitivity: TensorSensitivity) -> np.ndarray:
    """The range that each channel of a tensor would choose if it had a scale of its own."""
    # The bins of all channels are in the same proportions, so one table of costs, [value, range], serves them all.
    first_bins = sensitivity.magnitudes[:, 0]
    centres = sensitivity.magnitudes[0] / first_bins[0] * headroom(sensitivity)
    excess = np.maximum(centres[:, None] - centres, 0)
    costs = _CLIPPING_PENALTY * excess**2 + _ROUNDING_VARIANCE * centres**2
    best = (sensitivity.by_magnitude @ costs).argmin(axis=1)
    return np.asarray(centres[best] * first_bins)


def channel_tops(sensitivity: TensorSensitivity) -> np.ndarray:
    """The highest value that each channel of a smooth activation, or of a sum of such, should be able to hold."""
    return np.asarray(np.maximum(channel_ranges(sensitivity), _LEAST_TOP))


def concentrated_at(sensitivity: TensorSensitivity, ranges: np.ndarray) -> TensorSensitivity:
    """Put all of each channel's sensitivity at the end of its range, so that no later step clips within that range."""
    magnitudes = ranges[:, None] / headroom(sensitivity)
    return replace(sensitivity, magnitudes=magnitudes, by_magnitude=sensitivity.by_channel[:, None])


def weight_peaks(layer: Weighted) -> np.ndarray:
    """The largest weight magnitudes of a layer: [inputs, outputs] if it mixes channels, and else [channels]."""
    if isinstance(layer, PiecewiseLinear):
        return np.asarray(np.abs(layer.slopes).max(axis=0))
    return np.asarray(np.abs(layer.weights).max(axis=(0, 1, 2) if layer.per_channel else (0, 1)))


def kernel_size(layer: Weighted) -> Pair:
    """The rows and columns of input that each of a layer's results depends on."""
    return layer.size if isinstance(layer, Conv) else (1, 1)
