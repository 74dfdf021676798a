"""Low-rank factorization of a convolution: the same kernel size onto fewer channels, and a 1x1 that widens them again.

Before its activation a layer is linear, so its channels can be pruned there in any basis. In the balanced one, far
more of them can go than in the layer's own.
"""

from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.calibration.channels import passes_channels
from yolo2dpu.calibration.pruning.moments import PIXELS_PER_IMAGE, gram, mean_and_covariance, moments_of
from yolo2dpu.calibration.sensitivity.balancing import Shrinkage, balance, dct_rotate
from yolo2dpu.calibration.sensitivity.hooks import Observer
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.graph import Conv, Graph, new_conv

# The gradients gather around a few boxes, so they show fewer directions than the values do.
_SHRINKAGE = Shrinkage(values=0, gradients=0.1)
_NARROW_SUFFIX = "_narrow"


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The balanced basis of one convolution's sums, around their mean."""

    mean: np.ndarray
    basis: np.ndarray  # the most important column first
    errors: np.ndarray  # from dropping each column


def narrow_name(conv: Conv) -> str:
    """The name that the first half of a convolution gets when it is factorized."""
    return f"{conv.scope_with(_NARROW_SUFFIX)}/convolution"


def is_factorizable(conv: Conv, graph: Graph, dpu: Dpu) -> bool:
    """Whether a convolution is an ordinary hidden one, is wider than one word, and has no first half yet."""
    is_ordinary = conv.kind == "conv" and not passes_channels(conv) and conv.name not in graph.outputs
    is_wide = graph.shapes[conv.name].channels > dpu.output_parallel
    return is_ordinary and is_wide and narrow_name(conv) not in graph.shapes


def factorize(conv: Conv, spectrum: Spectrum, rank: int) -> tuple[Conv, Conv]:
    """Split a convolution into two that compute exactly the same, the second of which has its names.

    The tensor between them has all the channels of `spectrum`. The first `rank` are the ones to keep.
    """
    basis = np.hstack([dct_rotate(spectrum.basis[:, :rank]), spectrum.basis[:, rank:]])
    weights = conv.weights @ basis.astype(np.float32)
    bias = (conv.bias_or_zeros - spectrum.mean) @ basis
    first = new_conv(conv.scope_with(_NARROW_SUFFIX), conv.inputs[0], weights, bias.astype(np.float32))
    second = replace(
        conv,
        inputs=(first.name,),
        weights=np.linalg.inv(basis).astype(np.float32)[None, None],
        bias=spectrum.mean.astype(np.float32),
        stride=(1, 1),
        padding="SAME",
    )
    return replace(first, stride=conv.stride, padding=conv.padding), second


def spectrum_observer(graph: Graph, names: list[str], image_count: int, seed: int) -> Observer:
    """An observer of the second moments of convolutions' sums and of their gradients, which `read_spectrum` reads.

    Pixels are drawn by importance sampling, by the length of their gradient. The sums are weighted by that length too.
    """
    totals: Arrays = {}
    for name in names:
        channels = graph.shapes[name].channels
        totals[f"{name}:values"] = np.zeros((channels + 1, channels + 1))
        totals[f"{name}:gradients"] = np.zeros((channels, channels))

    def hook(name: str, part: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        """Draw pixels from the images `part`, and add their moments to a convolution's totals."""
        values = values.reshape(-1, values.shape[2])
        gradients = gradients.reshape(values.shape)
        weights = np.sqrt(np.einsum("pc,pc->p", gradients, gradients)) + 1e-12
        pixels_wanted = PIXELS_PER_IMAGE * (part.stop - part.start)
        chances = np.minimum(weights * (pixels_wanted / weights.sum()), 1)
        drawn = np.random.default_rng([seed, part.start]).random(len(weights)) < chances
        totals[f"{name}:values"] += moments_of(values[drawn], weights[drawn] / chances[drawn])
        totals[f"{name}:gradients"] += gram(gradients[drawn], 1 / image_count / chances[drawn])

    return Observer(names, hook, image_count, totals, before_activation=True)


def read_spectrum(name: str, totals: Arrays) -> Spectrum:
    """One convolution's spectrum, from the totals of a `spectrum_observer`."""
    mean, covariance = mean_and_covariance(totals[f"{name}:values"])
    basis, errors = balance(covariance, totals[f"{name}:gradients"], _SHRINKAGE)
    return Spectrum(mean, basis, errors)
