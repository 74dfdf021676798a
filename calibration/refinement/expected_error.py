"""The error at the heads that rounding and clipping one tensor is expected to cause, at any range."""

from collections.abc import Sequence

import numpy as np

from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.tensors import TensorSensitivity
from yolo2dpu.network.arithmetic import HIGHEST
from yolo2dpu.network.graph import Conv, Pair, PiecewiseLinear, Weighted

_ROUNDING_VARIANCE = 1 / (12 * HIGHEST**2)  # of a tensor whose range is 1
_CLIPPING_PENALTY = 2.5  # neighbours are clipped together, so their errors add up faster than noise does
_HEADROOM = 30
BIAS_SHARE = 0.1  # of a bias's rounding error, which is what the refit cannot make up for


class ErrorCurve:
    """`stakes` weigh the clipping of `magnitudes`, and `noise_stake` the rounding of the whole tensor."""

    def __init__(self, magnitudes: np.ndarray, stakes: np.ndarray, noise_stake: float) -> None:
        self.largest = max(float(magnitudes.max(initial=0, where=stakes > 0)), 1e-9)
        near_top = (magnitudes > self.largest / 64) & (stakes > 0)
        # Binned by 64ths of an octave: the sums are exact, and only a bin's side of the range is not.
        values, weights = magnitudes[near_top].astype(np.float64), stakes[near_top]
        bins = (np.log2(self.largest / values) * 64).astype(int)
        self._moments = [np.append(0, np.bincount(bins, weights * values**n, 385).cumsum()) for n in range(3)]
        self._noise_stake = noise_stake

    def __call__(self, ranges: np.ndarray) -> np.ndarray:
        above = np.clip(np.log2(self.largest / ranges) * 64 + 0.5, 0, 385).astype(int)
        count, first, second = (moment[above] for moment in self._moments)
        clipping = second - 2 * ranges * first + ranges**2 * count
        return np.asarray(clipping + self._noise_stake * _ROUNDING_VARIANCE * ranges**2)

    def best(self, gain: float = 1.0) -> tuple[int, float]:
        """The best position once the tensor is multiplied by `gain`, and the error there."""
        positions = int(np.log2(HIGHEST / (self.largest * gain)) // 1) + np.arange(6)
        errors = self((HIGHEST + 0.5) / 2.0**positions / gain)
        return int(positions[errors.argmin()]), float(errors.min())


def headroom(findings: TensorSensitivity) -> float:
    """Unseen images reach further than these did, and the more so the fewer values were seen."""
    return float(1 + _HEADROOM / np.sqrt(findings.pixels.size))


def activation_curve(group: Sequence[TensorSensitivity]) -> ErrorCurve:
    magnitudes = np.concatenate([findings.magnitudes * headroom(findings) for findings in group])
    stakes = np.concatenate([findings.stakes for findings in group])
    return ErrorCurve(magnitudes, stakes * _CLIPPING_PENALTY, stakes.sum())


def channel_ranges(findings: TensorSensitivity) -> np.ndarray:
    """The range that each channel would choose if it had a position of its own."""
    centres = findings.magnitudes[0] / findings.magnitudes[0, 0] * headroom(findings)
    costs = _CLIPPING_PENALTY * np.maximum(centres[:, None] - centres, 0) ** 2 + _ROUNDING_VARIANCE * centres**2
    return np.asarray(centres[(findings.stakes @ costs).argmin(axis=1)] * findings.magnitudes[:, 0])


def weight_peaks(layer: Weighted) -> np.ndarray:
    """The largest weight magnitudes of a layer: [inputs, outputs] if it mixes channels, and else [channels]."""
    if isinstance(layer, PiecewiseLinear):
        return np.asarray(np.abs(layer.slopes).max(axis=0))
    return np.asarray(np.abs(layer.weights).max(axis=(0, 1, 2) if layer.per_channel else (0, 1)))


def kernel_size(layer: Weighted) -> Pair:
    """The rows and columns of input that each of a layer's results depends on."""
    return layer.size if isinstance(layer, Conv) else (1, 1)


def weights_curve(state: RefinementState, layer: Weighted) -> ErrorCurve:
    peaks = weight_peaks(layer)
    power = state.power(layer.inputs[0])
    stakes = state.survey[layer.name].sum_stakes * (power if peaks.ndim == 1 else power[:, None])
    rows, columns = kernel_size(layer)
    return ErrorCurve(peaks, _CLIPPING_PENALTY * stakes, stakes.sum() * rows * columns)


def bias_curve(state: RefinementState, conv: Conv) -> ErrorCurve:
    stakes = state.survey[conv.name].bias_stakes
    return ErrorCurve(np.abs(conv.bias_or_zeros), stakes, BIAS_SHARE * stakes.sum())
