"""Multiplying channels by positive scales without changing the float network's outputs.

ReLU, leaky ReLU, pools, upsampling and concat all have f(s * x) = s * f(x). So the layer that makes a channel can
multiply it by a scale, and the layers that read it divide that out again.
"""

import numpy as np

from yolo2dpu.calibration.channels import Channels, is_identity, trace_channels
from yolo2dpu.calibration.positions import has_relu6
from yolo2dpu.calibration.refinement.state import RefinementState
from yolo2dpu.network.graph import Graph


def scalable_channels(graph: Graph) -> Channels:
    """The graph's channels, with an id for each free scale. Those of a ReLU6 are pinned, since its cap does not scale.

    An identity convolution passes its ids on, so that it stays one and does not round positive values a second time.
    """
    channels = trace_channels(graph, is_identity)
    for layer in filter(has_relu6, graph.layers):
        channels.pinned[channels.ids[layer.name]] = True
    return channels


def rescale(state: RefinementState, channels: Channels, scales: np.ndarray) -> RefinementState:
    """Multiply every channel by the entry of `scales` for its id, and divide that out again where it is read."""
    by_tensor = {name: scales[ids] for name, ids in channels.ids.items()}
    layers = [layer.rescaled(by_tensor[layer.inputs[0]], by_tensor[layer.name]) for layer in state.graph.weighted]
    sensitivities = {name: sensitivity.scaled(by_tensor[name]) for name, sensitivity in state.sensitivities.items()}
    maps = {name: each.scaled(by_tensor[name]) for name, each in state.maps.items()}
    return state.with_layers(layers, sensitivities, maps)
