"""A convolution as two: the same kernel onto fewer channels, and a 1x1 that widens them again.

Before its activation a layer is linear, so its channels can be pruned there in any basis. In the balanced one, far
more of them can go than in the layer's own.
"""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.calibration._sensitivity.balancing import balance, evened
from yolo2dpu.calibration._sensitivity.probe import probe
from yolo2dpu.common._checkpoints import Arrays, Checkpoints
from yolo2dpu.network._graph import Conv, new_conv
from yolo2dpu.network._model import Model
from yolo2dpu.network._tensorflow import tf

_PIXELS_PER_IMAGE = 1024
_SHRINKAGE = 0.0, 0.1  # the gradients gather around a few boxes, so they show less than the values do


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Of one convolution's sums."""

    mean: np.ndarray
    basis: np.ndarray  # the most important column first
    errors: np.ndarray  # from losing each column


def narrow_name(conv: Conv) -> str:
    return f"{conv.name.removesuffix('/convolution')}_narrow/convolution"


def factored(conv: Conv, spectrum: Spectrum, rank: int) -> tuple[Conv, Conv]:
    """An exact pair, whose first `rank` channels are the ones to keep. The second half has the layer's names."""
    basis = np.hstack([evened(spectrum.basis[:, :rank]), spectrum.basis[:, rank:]])
    weights, bias = conv.weights @ basis.astype(np.float32), (conv.bias_or_zeros - spectrum.mean) @ basis
    first = new_conv(narrow_name(conv).rpartition("/")[0], conv.inputs[0], weights, bias.astype(np.float32))
    second = replace(
        conv,
        inputs=(first.name,),
        weights=np.linalg.inv(basis).astype(np.float32)[None, None],
        bias=spectrum.mean.astype(np.float32),
        stride=(1, 1),
        padding="SAME",
    )
    return replace(first, stride=conv.stride, padding=conv.padding), second


def spectra(
    model: Model, names: list[str], images: np.ndarray, seed: int, checkpoints: Checkpoints
) -> dict[str, Spectrum]:
    if not names:
        return {}
    found = {}
    for name, (values, stakes) in checkpoints.remember("sums", lambda: _moments(model, names, images, seed)).items():
        moments = values / values[-1, -1]
        mean = moments[-1, :-1]
        found[name] = Spectrum(mean, *balance(moments[:-1, :-1] - np.outer(mean, mean), stakes[:-1, :-1], _SHRINKAGE))
    return found


def _moments(model: Model, names: list[str], images: np.ndarray, seed: int) -> Arrays:
    """Of the sums, with a last channel of ones, at the pixels that matter; and of their gradients, per image."""
    moments = {name: np.zeros((2, *[model.graph.shapes[name].channels + 1] * 2)) for name in names}

    def add(name: str, part: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        values, gradients = (array.reshape(-1, array.shape[2]) for array in (values, gradients))
        masses = np.sqrt(np.einsum("pc,pc->p", gradients, gradients)) + 1e-12
        chances = np.minimum(masses * (_PIXELS_PER_IMAGE * (part.stop - part.start) / masses.sum()), 1)
        drawn = np.random.default_rng([seed, part.start]).random(len(masses)) < chances
        sides = np.pad(values[drawn], [(0, 0), (0, 1)], constant_values=1), np.pad(gradients[drawn], [(0, 0), (0, 1)])
        for total, rows, weights in zip(moments[name], sides, (masses[drawn], 1 / len(images)), strict=True):
            rows = rows * np.sqrt(weights / chances[drawn], dtype=np.float32)[:, None]
            with tf.device("CPU"):
                total += np.asarray(tf.matmul(rows, rows, transpose_a=True))

    probe(model, names, images, seed, add, activated=False)
    return moments
