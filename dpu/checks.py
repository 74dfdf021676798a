"""Whether a graph runs on a given DPU. Each problem names the layer and the fix."""

import math
from collections.abc import Iterator
from typing import assert_never

import numpy as np

from yolo2dpu.dpu.description import LIMITS, Dpu
from yolo2dpu.dpu.lanes import dense_shape
from yolo2dpu.network.arithmetic import (
    HIGHEST,
    LEAKY_SLOPE,
    MAX_ADD_SHIFT,
    MAX_RESCALE,
    MAX_SHIFT,
    RELU6_POSITION,
    quantized_activation,
    sum_position,
)
from yolo2dpu.network.cost import parameter_count, peak_live_values
from yolo2dpu.network.graph import (
    Activate,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Graph,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
    Weighted,
    window_padding,
)

_REBUILD = "Rebuild the DPU with it (the tutorial's has it) and give its dcf="


def find_problems(graph: Graph, dpu: Dpu) -> list[str]:
    """One line for each kind of problem, with the first layer that has it."""
    layers_with: dict[str, list[str]] = {}
    for layer in graph.layers[1:]:
        for problem in _problems(graph, layer, dpu):
            layers_with.setdefault(problem, []).append(layer.name)
    problems = [
        f"{first}{f' and {len(others)} more' if others else ''}: {problem}."
        for problem, (first, *others) in layers_with.items()
    ]
    if (needed := memory_bytes(graph)) > LIMITS.memory_bytes:
        problems.append(
            f"the network needs about {needed >> 20} MB of contiguous memory, and the board has "
            f"{LIMITS.memory_bytes >> 20}. Use a smaller size= or model."
        )
    return problems


def caveats(graph: Graph) -> Iterator[str]:
    """Where the DPU will not compute what another quantizer's float model did. Ours leaves no such place."""
    for layer in graph.layers[1:]:
        if layer.activation and layer.activation.kind == "relu6" and graph.position(layer.name) < RELU6_POSITION:
            yield f"{layer.name} has a position at which the DPU caps its ReLU6 above 6. Quantize the float model here."
        source = graph[layer.inputs[0]]
        if isinstance(source, Pad) and source.is_of_average:
            yield f"{layer.name} averages over its padding on the DPU, and not in TensorFlow. Train it with none."


def memory_bytes(graph: Graph) -> int:
    return parameter_count(graph) + peak_live_values(graph)


def _problems(graph: Graph, layer: Layer, dpu: Dpu) -> Iterator[str]:
    yield from _activation(layer, dpu)
    match layer:
        case Conv() | Pool():
            yield from _window(graph, layer, dpu)
        case PiecewiseLinear():
            yield from _piecewise(layer, dpu)
        case ChannelSlice():
            yield "the DPU cannot slice channels. Let `freeze` rewrite the model"
        case Pad():
            yield from _padding(graph, layer)
        case Input() | Add() | Activate() | Concat() | Upsample() | Reshape():
            pass
        case _:
            assert_never(layer)
    yield from _channels(graph, layer, dpu)
    yield from _shifts(graph, layer)


def _activation(layer: Layer, dpu: Dpu) -> Iterator[str]:
    activation = quantized_activation(layer.activation)
    if activation is None:
        return
    ordinary = isinstance(layer, Conv) and not layer.per_channel
    if activation.kind == "leaky" and not ordinary:
        yield "only an ordinary convolution can apply a leaky ReLU. Let `freeze` rewrite the model"
    elif activation.kind == "leaky" and not dpu.leaky_relu:
        yield f"this DPU has no leaky ReLU. {_REBUILD}, or train with relu"
    elif activation.kind == "leaky" and activation.slope != LEAKY_SLOPE:
        yield f"the DPU's only leaky slope is 0.1, not {activation.slope:.3g}. Train with 0.1"
    elif activation.kind == "relu6" and not isinstance(layer, Conv):
        yield "a ReLU6 must directly follow a convolution. Train with relu there"
    elif activation.kind == "relu6" and not (
        dpu.conv_relu6 if ordinary or not dpu.depthwise_parallel else dpu.depthwise_relu6
    ):
        yield f"this DPU has no ReLU6. {_REBUILD}, or train with relu"


def _window(graph: Graph, layer: Conv | Pool, dpu: Dpu) -> Iterator[str]:
    size, stride = (
        (LIMITS.conv_size, LIMITS.conv_stride) if isinstance(layer, Conv) else (LIMITS.pool_size, LIMITS.pool_stride)
    )
    source = graph[layer.inputs[0]]
    rows, columns = window_padding(layer, graph.shapes[source.name])
    if max(layer.size) > size:
        yield f"its {layer.size[0]}x{layer.size[1]} kernel is over the DPU's {size}. Use a smaller one"
    if max(layer.stride) > stride and graph.shapes[layer.name][:2] != (1, 1):
        yield f"its stride of {max(layer.stride)} is over the DPU's {stride}. Use a smaller one"
    if isinstance(layer, Pool):
        if max(rows + columns) > LIMITS.pool_padding:
            yield f"its padding is over the DPU's {LIMITS.pool_padding} a side. Use a smaller kernel"
        if layer.kind == "average" and not dpu.average_pool:
            yield f"this DPU has no average pooling. {_REBUILD}"
        elif layer.kind == "average" and not set(layer.size) <= set(dpu.average_pool_sizes):
            yield f"this DPU averages only over sides of {list(dpu.average_pool_sizes)}. Use one of those"
        elif layer.kind == "average" and layer.size[0] != layer.size[1]:
            yield "this DPU averages only over squares. Use a square size="
        return
    if layer.kind == "depthwise" and not dpu.depthwise_parallel:
        yield f"this DPU has no depthwise convolution. {_REBUILD}"
    if isinstance(source, Pad) and (
        max(source.rows) + max(rows) >= layer.size[0] or max(source.columns) + max(columns) >= layer.size[1]
    ):
        yield "its padding must be smaller than its kernel. Use less padding"


def _piecewise(layer: PiecewiseLinear, dpu: Dpu) -> Iterator[str]:
    if not dpu.depthwise_parallel:
        yield f"this activation needs the depthwise engine, which this DPU lacks. {_REBUILD}, or train with leaky ReLU"
    elif layer.position is not None and np.abs(layer.slope_deltas).max() > HIGHEST:
        yield "its slopes are too steep for 8 bits. Calibrate on images that the model responds to"


def _channels(graph: Graph, layer: Layer, dpu: Dpu) -> Iterator[str]:
    inputs, outputs = graph.shapes[layer.inputs[0]].channels, graph.shapes[layer.name].channels
    if isinstance(layer, Conv) and layer.kind == "dense":
        if dense_shape(graph.shapes[layer.inputs[0]], dpu) is None:
            yield f"its {inputs} inputs do not fit the DPU's weight banks. Pool before it"
    elif not isinstance(layer, Reshape):
        most = LIMITS.channel_blocks * dpu.output_parallel
        if (widest := max(inputs, outputs)) > most:
            yield f"its {widest} channels are over this DPU's {most}. Use fewer filters, or classes="
        if isinstance(layer, Conv) and not layer.per_channel:
            depth = math.prod(layer.size) * math.ceil(inputs / dpu.input_parallel)
            if depth > dpu.weights_depth:
                yield (
                    f"a filter fills {depth} of {dpu.weights_depth} weight bank rows. "
                    f"Use a smaller kernel or fewer inputs"
                )


def _padding(graph: Graph, layer: Pad) -> Iterator[str]:
    readers = graph.consumers[layer.name]
    padded = readers and all(isinstance(reader, Conv | Pool) for reader in readers)
    if not padded or layer.name in graph.outputs:
        yield "the DPU pads only as part of a convolution or a pool. Move the padding there"


def _shifts(graph: Graph, layer: Layer) -> Iterator[str]:
    if layer.position is None:
        return
    fix = "Calibrate on images that the model responds to"
    sources = [graph.position(name) for name in layer.inputs]
    if isinstance(layer, Weighted):
        sums = sum_position(layer, sources[0])
        if not 0 <= sums - layer.position <= MAX_SHIFT:
            yield f"its output shift of {sums - layer.position} is outside 0..{MAX_SHIFT}. {fix}"
        if isinstance(layer, Conv) and layer.bias_position is not None and sums - layer.bias_position > MAX_SHIFT:
            yield f"its bias shift of {sums - layer.bias_position} is over {MAX_SHIFT}. {fix}"
        return
    rescaled = [min(sources)] if isinstance(layer, Add) else sources
    if max(sources) - min(sources) > MAX_ADD_SHIFT or any(
        abs(each - layer.position) > MAX_RESCALE for each in rescaled
    ):
        yield f"its positions {sources} and {layer.position} are too far apart for the DPU's shifts. {fix}"
