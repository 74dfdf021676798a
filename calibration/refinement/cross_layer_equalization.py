"""Step: cross-layer equalization, which rescales channels so that the sensitive ones fill their tensor's range.

Nagel et al. equalize the ranges of weights ("Data-Free Quantization Through Weight Equalization and Bias Correction",
2019). Here the scales minimise the expected head error. A tensor's rounding error is its range squared times its
sensitivity. With a smooth maximum for the range, the sum of that over all activations, weights and biases is convex
in the logarithms of the scales.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolo2dpu.calibration.channels import Channels, is_identity
from yolo2dpu.calibration.positions import tied_tensors
from yolo2dpu.calibration.refinement.expected_error import BIAS_SHARE, channel_ranges, kernel_size, weight_peaks
from yolo2dpu.calibration.refinement.rescaling import rescale, scalable_channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Conv

_NORM = 12  # the smooth maximum is this p-norm
_ITERATIONS = 70
_LONGEST_LOG_STEP = 0.2
_LARGEST_SCALE = 2.0**8


def equalize(state: RefinementState) -> RefinementState:
    """Give every channel the scale at which rounding all tensors is expected to cause the least head error."""
    channels = scalable_channels(state.graph)
    terms = list(_terms(state, channels))
    scales = np.ones(channels.count)
    for _ in range(_ITERATIONS):
        scales *= np.exp(_log_step(terms, channels, scales))
        scales = scales.clip(1 / _LARGEST_SCALE, _LARGEST_SCALE)
    return rescale(state, channels, scales)


class _Gradient(NamedTuple):
    """The gradient of an error by the logarithms of some channels' scales, as `rising - falling`. Both are positive."""

    ids: np.ndarray
    rising: np.ndarray
    falling: np.ndarray


@dataclass(frozen=True, eq=False)
class _Term:
    """The rounding error of one activation, one layer's weights or one bias, as a function of the channels' scales.

    The values are multiplied by the scales of the channels `made`. Weights are also divided by those of `read`.
    """

    peaks: np.ndarray  # the largest magnitudes to the power `_NORM`: [read, made], or [made] if no channels are mixed
    made: np.ndarray
    sensitivities: np.ndarray  # [made]
    read: np.ndarray | None = None
    read_mean_square: np.ndarray | float = 1.0  # [read]: noise on a weight is multiplied by its input

    def gradients(self, scales: np.ndarray) -> Iterator[_Gradient]:
        """Yield the error's gradient at `scales` for the channels that are made, and then for any that are read."""
        made_scales = scales[self.made]
        read_scales = np.ones(1) if self.read is None else scales[self.read]
        sensitivities = self.sensitivities / made_scales**2
        mean_squares = read_scales**2 * self.read_mean_square
        made_factors = made_scales**_NORM
        read_factors = read_scales**-_NORM

        # The error is (sum of peaks)^(2 / norm) * (sum of sensitivities). These are each channel's parts of the sums.
        if self.peaks.ndim == 1:
            made_peaks = read_peaks = self.peaks * made_factors * read_factors
            made_sensitivity = read_sensitivity = sensitivities * mean_squares
        else:
            made_peaks = (read_factors @ self.peaks) * made_factors
            read_peaks = (self.peaks @ made_factors) * read_factors
            made_sensitivity = sensitivities * mean_squares.sum()
            read_sensitivity = mean_squares * sensitivities.sum()
        all_peaks = made_peaks.sum() + 1e-300
        squared_range = all_peaks ** (2 / _NORM)
        error_per_peak = squared_range * made_sensitivity.sum() / all_peaks

        yield _Gradient(self.made, rising=made_peaks * error_per_peak, falling=made_sensitivity * squared_range)
        if self.read is not None:
            yield _Gradient(self.read, rising=read_sensitivity * squared_range, falling=read_peaks * error_per_peak)


def _terms(state: RefinementState, channels: Channels) -> Iterator[_Term]:
    """Yield a term of the error for each group of tied activations, and for each layer's weights and bias."""
    ids = channels.ids
    for group in tied_tensors(state.graph):
        names = [name for name in group if name in state.sensitivities]
        ranges = np.concatenate([channel_ranges(state.sensitivities[name]) for name in names])
        by_channel = np.concatenate([state.sensitivities[name].by_channel for name in names])
        yield _Term(ranges**_NORM, np.concatenate([ids[name] for name in names]), by_channel)
    for layer in state.graph.weighted:
        if is_identity(layer):
            continue
        sensitivity = state.sensitivities[layer.name]
        (source,) = layer.inputs
        peaks = weight_peaks(layer).astype(np.float64) ** _NORM
        over_all_taps = math.prod(kernel_size(layer)) * sensitivity.pre_activation
        yield _Term(peaks, ids[layer.name], over_all_taps, ids[source], state.mean_square(source))
        if isinstance(layer, Conv):
            biases = np.abs(layer.bias_or_zeros).astype(np.float64) ** _NORM
            yield _Term(biases, ids[layer.name], BIAS_SHARE * sensitivity.offset)


def _log_step(terms: list[_Term], channels: Channels, scales: np.ndarray) -> np.ndarray:
    """The change to the logarithm of each scale that takes the sum of `terms` toward its minimum.

    There the rising and the falling part of each gradient are equal. The step goes by their ratio and not by their
    difference, so that it is as long for an idle channel as for a busy one.
    """
    gradients = [gradient for term in terms for gradient in term.gradients(scales)]
    ids = np.concatenate([gradient.ids for gradient in gradients])
    rising = np.bincount(ids, np.concatenate([gradient.rising for gradient in gradients]), channels.count)
    falling = np.bincount(ids, np.concatenate([gradient.falling for gradient in gradients]), channels.count)
    step = (np.log(falling + 1e-300) - np.log(rising + 1e-300)) / (2 * _NORM)
    return np.where(channels.pinned, 0, step.clip(-_LONGEST_LOG_STEP, _LONGEST_LOG_STEP))
