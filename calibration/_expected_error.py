"""The error at the heads that rounding and clipping one tensor is expected to cause, at any range."""

import json
import os
from collections.abc import Sequence

import numpy as np

from yolo2dpu.calibration._draft import Draft
from yolo2dpu.calibration._survey import Findings
from yolo2dpu.network._arithmetic import HIGHEST
from yolo2dpu.network._graph import Conv

K = json.loads(os.environ.get("K", "{}"))

ROUNDING_VARIANCE = 1 / (12 * HIGHEST**2)  # of a tensor whose range is 1
# Unseen images reach further than the calibration images, and clipped neighbours err together.
HEADROOM, CLIPPING_PENALTY = K.get("head", 1.15), K.get("clip", 4.0)
# The share of the parameters' rounding error that is left after the refit has compensated for it.
WEIGHTS_SHARE, BIAS_SHARE = K.get("ws", 1.0), K.get("bs", 0.1)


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
        return np.asarray(clipping + self._noise_stake * ROUNDING_VARIANCE * ranges**2)

    def best(self, gain: float = 1.0) -> tuple[int, float]:
        """The best position once the tensor is multiplied by `gain`, and the error there."""
        positions = int(np.log2(HIGHEST / (self.largest * gain)) // 1) + np.arange(6)
        errors = self((HIGHEST + 0.5) / 2.0**positions / gain)
        return int(positions[errors.argmin()]), float(errors.min())


def _headroom(findings: Findings) -> float:
    """Unseen images reach further than these did, and the more so the fewer values were seen."""
    return float(1 + K.get("hc", 30) / np.sqrt(findings.pixels.size))


def activation_curve(group: Sequence[Findings]) -> ErrorCurve:
    magnitudes = np.concatenate([findings.magnitudes * _headroom(findings) for findings in group])
    stakes = np.concatenate([findings.stakes for findings in group])
    return ErrorCurve(magnitudes, stakes * CLIPPING_PENALTY, stakes.sum())


def channel_ranges(findings: Findings) -> np.ndarray:
    """The range that each channel would choose if it had a position of its own."""
    centres = findings.magnitudes[0] / findings.magnitudes[0, 0] * _headroom(findings)
    costs = CLIPPING_PENALTY * np.maximum(centres[:, None] - centres, 0) ** 2 + ROUNDING_VARIANCE * centres**2
    return np.asarray(centres[(findings.stakes @ costs).argmin(axis=1)] * findings.magnitudes[:, 0])


def weights_curve(draft: Draft, conv: Conv) -> ErrorCurve:
    power = draft.power(conv.inputs[0])
    stakes = WEIGHTS_SHARE * draft.survey[conv.name].sum_stakes * (power if conv.per_channel else power[:, None])
    peaks = np.abs(conv.weights).max(axis=(0, 1))
    return ErrorCurve(peaks, CLIPPING_PENALTY * stakes.reshape(peaks.shape), stakes.sum() * conv.size[0] * conv.size[1])


def bias_curve(draft: Draft, conv: Conv) -> ErrorCurve:
    stakes = draft.survey[conv.name].bias_stakes
    return ErrorCurve(np.abs(conv.bias_or_zeros), stakes, BIAS_SHARE * stakes.sum())
