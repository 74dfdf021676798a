"""A convolution as two: the same kernel onto fewer channels, and a 1x1 that widens them again.

Before its activation a layer is linear, so its channels can be pruned there in any basis. In the balanced one, far
more of them can go than in the layer's own.
"""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.calibration.sensitivity.balancing import balance, dct_rotate
from yolo2dpu.calibration.sensitivity.hooks import Hook
from yolo2dpu.calibration.sensitivity.moments import PIXELS_PER_IMAGE, gram, mean_and_covariance, moments_of
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.network.graph import Conv, Graph, new_conv

_SHRINKAGE = 0.0, 0.1  # the gradients gather around a few boxes, so they show less than the values do


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Of one convolution's sums."""

    mean: np.ndarray
    basis: np.ndarray  # the most important column first
    errors: np.ndarray  # from losing each column


def _narrow_scope(conv: Conv) -> str:
    return conv.scope_with("_narrow")


def narrow_name(conv: Conv) -> str:
    return f"{_narrow_scope(conv)}/convolution"


def factored(conv: Conv, spectrum: Spectrum, rank: int) -> tuple[Conv, Conv]:
    """An exact pair, whose first `rank` channels are the ones to keep. The second half has the layer's names."""
    basis = np.hstack([dct_rotate(spectrum.basis[:, :rank]), spectrum.basis[:, rank:]])
    weights, bias = conv.weights @ basis.astype(np.float32), (conv.bias_or_zeros - spectrum.mean) @ basis
    first = new_conv(_narrow_scope(conv), conv.inputs[0], weights, bias.astype(np.float32))
    second = replace(
        conv,
        inputs=(first.name,),
        weights=np.linalg.inv(basis).astype(np.float32)[None, None],
        bias=spectrum.mean.astype(np.float32),
        stride=(1, 1),
        padding="SAME",
    )
    return replace(first, stride=conv.stride, padding=conv.padding), second


def spectrum_gauge(graph: Graph, names: list[str], images: int, seed: int) -> tuple[Hook, Arrays]:
    """The moments of the sums at the pixels that matter, and those of their gradients, per image."""
    totals = {f"{name}:spread": np.zeros([graph.shapes[name].channels + 1] * 2) for name in names}
    totals |= {f"{name}:stakes": np.zeros([graph.shapes[name].channels] * 2) for name in names}

    def add(name: str, part: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        values, gradients = (array.reshape(-1, array.shape[2]) for array in (values, gradients))
        masses = np.sqrt(np.einsum("pc,pc->p", gradients, gradients)) + 1e-12
        chances = np.minimum(masses * (PIXELS_PER_IMAGE * (part.stop - part.start) / masses.sum()), 1)
        drawn = np.random.default_rng([seed, part.start]).random(len(masses)) < chances
        totals[f"{name}:spread"] += moments_of(values[drawn], masses[drawn] / chances[drawn])
        totals[f"{name}:stakes"] += gram(gradients[drawn], 1 / images / chances[drawn])

    return Hook(names, add, images, activated=False), totals


def read_spectrum(name: str, totals: Arrays) -> Spectrum:
    mean, covariance = mean_and_covariance(totals[f"{name}:spread"])
    return Spectrum(mean, *balance(covariance, totals[f"{name}:stakes"], _SHRINKAGE))
