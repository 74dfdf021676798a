"""Step: where a tensor is linear from the convolutions that make it to those that read it, change its basis.

Rounding costs a tensor's variance times its sensitivity, and the balanced basis minimises that product.
The bottlenecks of MobileNet-style models are such tensors. YOLOv3 has none until pruning factorizes a layer.
"""

from dataclasses import replace
from typing import assert_never

import numpy as np

from yolo2dpu.calibration.channels import Channels, channel_groups, passes_channels, trace_channels
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.calibration.sensitivity.balancing import Shrinkage, balance, dct_rotate
from yolo2dpu.calibration.sensitivity.hooks import Observer, observe
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    Concat,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Lowered,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
    only_moves_values,
)

_IMAGES = 48
_SHRINKAGE = Shrinkage(values=0.05, gradients=0.05)


def decorrelate(state: RefinementState) -> RefinementState:
    """Put each group of linear channels in its balanced basis, evened out by a cosine transform.

    The teacher changes alike, so that its channels are still the model's.
    """
    graph = state.graph
    channels = trace_channels(graph, passes_channels)
    groups = _linear_groups(graph, channels)
    if not groups:
        return state
    observed = list(dict.fromkeys(name for _, tensors in groups for name in tensors))
    moments = state.context.checkpoints.remember("moments", lambda: _second_moments(state, observed))
    convs = graph.convs
    for group, tensors in groups:
        basis = _shared_basis(group, tensors, channels, moments)
        convs = [_in_basis(conv, basis, group, channels) for conv in convs]
    teacher = state.context.teacher
    context = replace(state.context, teacher=teacher.with_graph(teacher.graph.replacing(convs)))
    return replace(state, model=state.model.with_graph(graph.replacing(convs)), context=context)


def _linear_groups(graph: Graph, channels: Channels) -> list[tuple[np.ndarray, list[str]]]:
    """The groups of channel ids whose basis is free, each with the names of the tensors in which it is rounded."""
    groups = []
    for group in channel_groups(graph, channels):
        layers = [layer for layer in graph.layers if group[0] in channels.ids[layer.name]]
        if all(map(_keeps_linear, layers)):
            groups.append((group, [layer.name for layer in layers if not only_moves_values(layer)]))
    return groups


def _keeps_linear(layer: Layer) -> bool:
    """Whether a layer's result can be had in another basis: it is linear, and treats no channel in a way of its own."""
    match layer:
        case Conv():
            return layer.activation is None and not passes_channels(layer)
        case PiecewiseLinear() | Attention() | Lowered():
            return False
        case Pool():
            return layer.kind == "average"
        case Input() | Add() | Activate() | Concat() | Upsample() | DepthToSpace() | Pad() | Reshape():
            return layer.activation is None
        case _:
            assert_never(layer)


def _second_moments(state: RefinementState, tensors: list[str]) -> Arrays:
    """Each tensor's second moments, as [2, channels, channels]: those of its values, and those of its gradients."""
    moments = {}
    for name in tensors:
        channels = state.graph.shapes[name].channels
        moments[name] = np.zeros((2, channels, channels))

    def hook(name: str, _: slice, values: np.ndarray, gradients: np.ndarray) -> None:
        """Add some images' products of channels to a tensor's moments."""
        moments[name][0] += (values.mT @ values).sum(axis=0)
        moments[name][1] += (gradients.mT @ gradients).sum(axis=0)

    images = state.context.images
    observer = Observer(tensors, hook, min(len(images), _IMAGES), moments)
    return observe(state.context.teacher, images, state.context.seed, observer)


def _shared_basis(group: np.ndarray, tensors: list[str], channels: Channels, moments: Arrays) -> np.ndarray:
    """The one basis for a group of channels that loses least to rounding, over all the `tensors` that hold it."""
    value_moments = np.zeros((len(group), len(group)))
    gradient_moments = np.zeros((len(group), len(group)))
    for name in tensors:
        (place,) = _places(channels.ids[name], group)
        values, gradients = moments[name][:, place[:, None], place]
        # Each tensor gets a position that suits its own size, so its values count as if that size were 1.
        value_moments += values / (values.trace() + 1e-30)
        gradient_moments += gradients * values.trace()
    return dct_rotate(balance(value_moments, gradient_moments, _SHRINKAGE).columns)


def _places(ids: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Where a tensor with channels `ids` has those of `group`, as [occurrences, channels]. A concat may have two."""
    _, places = np.nonzero(group[:, None] == ids)
    return places.reshape(len(group), -1).T


def _in_basis(conv: Conv, basis: np.ndarray, group: np.ndarray, channels: Channels) -> Conv:
    """The convolution with whichever it reads or makes of a `group` of channels changed to `basis`."""
    read = _places(channels.ids[conv.inputs[0]], group)
    made = _places(channels.ids[conv.name], group)
    if len(read) == 0 and len(made) == 0:
        return conv
    weights = conv.weights.copy()
    bias = conv.bias_or_zeros.copy()
    for place in read:
        weights[:, :, place] = np.linalg.solve(basis, weights[:, :, place])
    for place in made:
        weights[..., place] = weights[..., place] @ basis
        bias[place] = bias[place] @ basis
    return replace(conv, weights=weights, bias=None if conv.bias is None else bias)
