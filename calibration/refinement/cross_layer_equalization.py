"""Step: rescale channels so that the ones that matter fill their tensor's range.

A tensor's rounding error is its range squared times what is at stake in it. With a smooth maximum for the
range, the sum of that over all activations, weights and biases is convex in the logarithms of the scales.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from yolo2dpu.calibration.channels import is_identity
from yolo2dpu.calibration.positions import tied_tensors
from yolo2dpu.calibration.refinement.expected_error import BIAS_SHARE, channel_ranges, kernel_size, weight_peaks
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv

_SHARPNESS = 12  # the smooth maximum is this p-norm
_ITERATIONS = 300
_LARGEST_SCALE = 2.0**8


@dataclass(frozen=True, eq=False)
class _Term:
    """One tensor's error. Channels `made` multiply it by their scales, and channels `read` divide it."""

    peaks: np.ndarray  # to the power of the sharpness; [read, made], or [made] where they pair up
    made: np.ndarray
    stakes: np.ndarray
    read: np.ndarray | None = None
    power: np.ndarray | None = None

    def pulls(self, scales: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each side, its ids and the two positive parts of the gradient: to shrink, and to grow."""
        made = scales[self.made]
        read = np.ones(1) if self.read is None else scales[self.read]
        noise, power = self.stakes / made**2, read**2 * (1 if self.power is None else self.power)
        up, down = made**_SHARPNESS, read**-_SHARPNESS
        if self.peaks.ndim == 1:
            made_peaks = read_peaks = self.peaks * up * down
            made_noise = read_noise = noise * power
        else:
            made_peaks, read_peaks = down @ self.peaks * up, self.peaks @ up * down
            made_noise, read_noise = noise * power.sum(), power * noise.sum()
        total = made_peaks.sum() + 1e-300
        squared_range = total ** (2 / _SHARPNESS)
        per_peak = squared_range * made_noise.sum() / total
        yield self.made, made_peaks * per_peak, made_noise * squared_range
        if self.read is not None:
            yield self.read, read_noise * squared_range, read_peaks * per_peak


def _terms(state: RefinementState) -> Iterator[_Term]:
    ids = state.channels.ids
    for group in tied_tensors(state.graph):
        names = [name for name in group if name in state.survey]
        ranges = np.concatenate([channel_ranges(state.survey[name]) for name in names])
        stakes = np.concatenate([state.survey[name].noise_stakes for name in names])
        yield _Term(ranges**_SHARPNESS, np.concatenate([ids[name] for name in names]), stakes)
    for layer in state.graph.weighted:
        if is_identity(layer):
            continue
        findings = state.survey[layer.name]
        (source,) = layer.inputs
        peaks = weight_peaks(layer).astype(np.float64) ** _SHARPNESS
        stakes = math.prod(kernel_size(layer)) * findings.sum_stakes
        yield _Term(peaks, ids[layer.name], stakes, ids[source], state.power(source))
        if isinstance(layer, Conv):
            biases = np.abs(layer.bias_or_zeros).astype(np.float64) ** _SHARPNESS
            yield _Term(biases, ids[layer.name], BIAS_SHARE * findings.bias_stakes)


def equalize(state: RefinementState) -> RefinementState:
    terms, channels = list(_terms(state)), state.channels
    scales = np.ones(channels.count)
    for _ in range(_ITERATIONS):
        ids, shrink, grow = map(
            np.concatenate, zip(*(pull for term in terms for pull in term.pulls(scales)), strict=True)
        )
        shrink, grow = (np.log(np.bincount(ids, part, channels.count) + 1e-300) for part in (shrink, grow))
        # At the optimum the two pulls are equal. Their ratio gives an idle channel as long a step as a busy one.
        scales *= np.exp(np.clip((grow - shrink) / (2 * _SHARPNESS), -0.2, 0.2) * ~channels.pinned)
        scales = scales.clip(1 / _LARGEST_SCALE, _LARGEST_SCALE)
    return state.rescaled(scales)
