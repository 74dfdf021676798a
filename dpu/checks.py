"""Whether a graph runs on a given DPU. Each problem names the layer and the fix."""

import math
from collections.abc import Iterator
from typing import assert_never

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.dpu.description import LIMITS, Dpu, missing_options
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
from yolo2dpu.network.attention import MOST_QUERY_CHANNELS, finest_position
from yolo2dpu.network.cost import parameter_count, peak_live_values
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
    Weighted,
    window_padding,
)
from yolo2dpu.network.model import total_stride

_MEGABYTE = 1 << 20


def find_problems(graph: Graph, dpu: Dpu) -> list[str]:
    """List why a graph cannot run on a DPU: one line for each kind of problem, with the first layer that has it."""
    layers_with: dict[str, list[str]] = {}
    for layer in graph.layers[1:]:
        for problem in _problems(graph, layer, dpu):
            layers_with.setdefault(problem, []).append(layer.name)
    problems = []
    for problem, (first, *others) in layers_with.items():
        layers = f"{first} and {len(others)} more" if others else first
        problems.append(f"{layers}: {problem}.")
    needed = memory_bytes(graph)
    if needed > LIMITS.memory_bytes:
        problems.append(
            f"the network needs about {needed // _MEGABYTE} MB of contiguous memory, and the board has "
            f"{LIMITS.memory_bytes // _MEGABYTE}. Use a smaller size= or model."
        )
    return problems


def require_attention_fits(graph: Graph, dpu: Dpu) -> None:
    """Refuse a graph whose attention is too large for a DPU, with the largest size that fits.

    Other problems can wait for the compiler. But attention's time and memory grow with the square of its pixels, and
    its integer softmax holds only for as many as a DPU takes.
    """
    finest_first = sorted(graph.attentions, key=lambda layer: -graph.shapes[layer.name].width)
    for layer in finest_first:
        for problem in _attention(graph, layer, dpu):
            raise UserError(f"{layer.name} will not run on the {dpu.name}: {problem}.")


def caveats(graph: Graph) -> Iterator[str]:
    """Yield a warning for each layer of a quantized graph that the DPU computes otherwise than its float model did.

    Only another quantizer's graphs have any.
    """
    for layer in graph.layers[1:]:
        if layer.activation and layer.activation.kind == "relu6" and graph.position(layer.name) < RELU6_POSITION:
            yield f"{layer.name} has a position at which the DPU caps its ReLU6 above 6. Quantize the float model here."
        source = graph[layer.inputs[0]]
        if isinstance(source, Pad) and source.is_of_average:
            yield f"{layer.name} averages over its padding on the DPU, and not in TensorFlow. Train it with none."


def memory_bytes(graph: Graph) -> int:
    """About how much of the board's contiguous memory a graph needs: its parameters, and its tensors at their peak."""
    return parameter_count(graph) + peak_live_values(graph)


def _problems(graph: Graph, layer: Layer, dpu: Dpu) -> Iterator[str]:
    """Yield each problem of one layer, as a clause that says what is wrong and a sentence with the fix."""
    yield from _activation(layer, dpu)
    match layer:
        case Conv():
            yield from _conv(graph, layer, dpu)
        case Pool():
            yield from _pool(graph, layer, dpu)
        case PiecewiseLinear():
            yield from _piecewise(layer, dpu)
        case Attention():
            yield from _attention(graph, layer, dpu)
        case Lowered():
            yield "the DPU has no such layer. Let `freeze` rewrite the model"
        case Pad():
            yield from _padding(graph, layer)
        case Input() | Add() | Activate() | Concat() | Upsample() | DepthToSpace() | Reshape():
            pass
        case _:
            assert_never(layer)
    yield from _channels(graph, layer, dpu)
    yield from _shifts(graph, layer)


def _rebuild(dpu: Dpu) -> str:
    """The fix for a DPU that lacks an option. It names them all, so that one new bitstream is enough."""
    return f"Rebuild the DPU with {' and '.join(missing_options(dpu))} enabled, as in the tutorial, and give its dcf="


def _activation(layer: Layer, dpu: Dpu) -> Iterator[str]:
    """Yield the problem with a layer's leaky ReLU or ReLU6, if the DPU cannot apply it there."""
    activation = quantized_activation(layer.activation)
    if activation is None:
        return
    is_ordinary = isinstance(layer, Conv) and not layer.per_channel
    if activation.kind == "leaky":
        if not is_ordinary:
            yield "only an ordinary convolution can apply a leaky ReLU. Let `freeze` rewrite the model"
        elif not dpu.leaky_relu:
            yield f"this DPU has no leaky ReLU. {_rebuild(dpu)}, or train with relu"
        elif activation.slope != LEAKY_SLOPE:
            yield f"the DPU's only leaky slope is 0.1, not {activation.slope:.3g}. Train with 0.1"
    elif activation.kind == "relu6":
        on_conv_engine = is_ordinary or not dpu.depthwise_parallel
        has_relu6 = dpu.conv_relu6 if on_conv_engine else dpu.depthwise_relu6
        if not isinstance(layer, Conv):
            yield "a ReLU6 must directly follow a convolution. Train with relu there"
        elif not has_relu6:
            yield f"this DPU has no ReLU6. {_rebuild(dpu)}, or train with relu"


def _window(graph: Graph, layer: Conv | Pool, largest_size: int, largest_stride: int) -> Iterator[str]:
    """Yield the problems with a layer's kernel size and stride. The stride of a window that never moves is free."""
    if max(layer.size) > largest_size:
        yield f"its {layer.size[0]}x{layer.size[1]} kernel is over the DPU's {largest_size}. Use a smaller one"
    result = graph.shapes[layer.name]
    if max(layer.stride) > largest_stride and (result.height, result.width) != (1, 1):
        yield f"its stride of {max(layer.stride)} is over the DPU's {largest_stride}. Use a smaller one"


def _conv(graph: Graph, conv: Conv, dpu: Dpu) -> Iterator[str]:
    """Yield the problems with a convolution's window, its kind and its padding."""
    yield from _window(graph, conv, LIMITS.conv_size, LIMITS.conv_stride)
    if conv.kind == "depthwise" and not dpu.depthwise_parallel:
        yield f"this DPU has no depthwise convolution. {_rebuild(dpu)}"
    source = graph[conv.inputs[0]]
    if isinstance(source, Pad):
        rows, columns = window_padding(conv, graph.shapes[source.name])
        if max(source.rows) + max(rows) >= conv.size[0] or max(source.columns) + max(columns) >= conv.size[1]:
            yield "its padding must be smaller than its kernel. Use less padding"


def _pool(graph: Graph, pool: Pool, dpu: Dpu) -> Iterator[str]:
    """Yield the problems with a pool's window and its padding, and with an average that this DPU cannot take."""
    yield from _window(graph, pool, LIMITS.pool_size, LIMITS.pool_stride)
    rows, columns = window_padding(pool, graph.shapes[pool.inputs[0]])
    if max(rows + columns) > LIMITS.pool_padding:
        yield f"its padding is over the DPU's {LIMITS.pool_padding} a side. Use a smaller kernel"
    if pool.kind != "average":
        return
    if not dpu.average_pool:
        yield f"this DPU has no average pooling. {_rebuild(dpu)}"
    elif not set(pool.size) <= set(dpu.average_pool_sizes):
        yield f"this DPU averages only over sides of {list(dpu.average_pool_sizes)}. Use one of those"
    elif pool.size[0] != pool.size[1]:
        yield "this DPU averages only over squares. Use a square size="


def _piecewise(layer: PiecewiseLinear, dpu: Dpu) -> Iterator[str]:
    """Yield the problem with a piecewise-linear activation: no depthwise engine, or slopes beyond int8."""
    if not dpu.depthwise_parallel:
        fix = f"{_rebuild(dpu)}, or train with {'leaky ReLU' if dpu.leaky_relu else 'relu'}"
        yield f"this activation needs the depthwise engine, which this DPU lacks. {fix}"
    elif layer.position is not None and np.abs(layer.slope_deltas).max() > HIGHEST:
        yield "its slopes are too steep for 8 bits. Calibrate on images that the model responds to"


def _attention(graph: Graph, layer: Attention, dpu: Dpu) -> Iterator[str]:
    """Yield the problems of an attention with too many pixels, each of which is a channel, or too long a query."""
    height, width, channels = graph.shapes[layer.inputs[0]]
    most = LIMITS.channel_blocks * dpu.output_parallel
    if height * width > most:
        stride = math.ceil(graph.input.shape.width / width)
        step = total_stride(graph.layers)  # which must divide the size, and may be coarser than the attention's
        side = math.isqrt(most) * stride // step * step
        yield (
            f"it attends among {height * width} pixels, and this DPU takes {most}. "
            f"Use size={side} or less, or an oblong size of no more than {most} cells of {stride}x{stride}"
        )
    if channels > MOST_QUERY_CHANNELS:
        yield f"its queries' {channels} channels are over the DPU's {MOST_QUERY_CHANNELS}. Use more heads"


def _channels(graph: Graph, layer: Layer, dpu: Dpu) -> Iterator[str]:
    """Yield the problems of a layer that has more channels than the DPU takes, or filters too large for a bank."""
    source = graph.shapes[layer.inputs[0]]
    if isinstance(layer, Reshape):
        return
    if isinstance(layer, Conv) and layer.kind == "dense":
        if dense_shape(source, dpu) is None:
            yield f"its {source.channels} inputs do not fit the DPU's weight banks. Pool before it"
        return
    widest = max(source.channels, graph.shapes[layer.name].channels)
    most = LIMITS.channel_blocks * dpu.output_parallel
    if widest > most:
        yield f"its {widest} channels are over this DPU's {most}. Use fewer filters, or classes="
    if isinstance(layer, Conv) and not layer.per_channel:
        words = math.prod(layer.size) * dpu.words(source.channels)
        depth = dpu.weights_depth
        if words > depth:
            yield f"a filter fills {words} of {depth} weight bank rows. Use a smaller kernel or fewer inputs"


def _padding(graph: Graph, layer: Pad) -> Iterator[str]:
    """Yield the problem with a Pad that anything but convolutions and pools reads, since no zeros are ever stored."""
    readers = graph.consumers[layer.name]
    has_other_readers = not all(isinstance(reader, Conv | Pool) for reader in readers)
    if not readers or has_other_readers or layer.name in graph.outputs:
        yield "the DPU pads only as part of a convolution or a pool. Move the padding there"


def _shifts(graph: Graph, layer: Layer) -> Iterator[str]:
    """Yield the problems of a quantized layer whose positions need larger shifts than the instructions hold."""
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
    if isinstance(layer, Attention):
        if layer.position > finest_position(sources[-1]):
            yield f"its position {layer.position} is over {MAX_RESCALE} above its values' {sources[-1]}. {fix}"
        return
    rescaled = [min(sources)] if isinstance(layer, Add) else sources  # an add sums at its coarsest operand's position
    farthest = max(abs(each - layer.position) for each in rescaled)
    if max(sources) - min(sources) > MAX_ADD_SHIFT or farthest > MAX_RESCALE:
        yield f"its positions {sources} and {layer.position} are too far apart for the DPU's shifts. {fix}"
