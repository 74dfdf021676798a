"""Transposed convolutions and pixel shuffles, which both end in a `DepthToSpace`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yolo2dpu.common import limits
from yolo2dpu.network.formats.folding import ungrouped
from yolo2dpu.network.formats.onnx.building import GraphBuilder, UnsupportedNode
from yolo2dpu.network.graph import DepthToSpace, new_conv


def transposed_convolution(
    source: str, weights: np.ndarray, bias: np.ndarray | None, given: Mapping[str, Any], builder: GraphBuilder
) -> str:
    """Add a ConvTranspose with the attributes `given`, as a 1x1 convolution for each place in its kernel.

    Its windows must lie side by side, so that each pixel of the result comes from one pixel of `source`.
    """
    inputs, _, factor, columns = weights.shape
    height, width, _ = builder.shapes[source]
    whole = [height * factor, width * factor]
    is_tiling = columns == factor and list(given.get("strides", (1, 1))) == [factor, factor]
    is_padded = any(given.get("pads", ())) or any(given.get("output_padding", ()))
    is_dilated = set(given.get("dilations", [1])) != {1}
    if not is_tiling or is_padded or is_dilated or list(given.get("output_shape", whole))[-2:] != whole:
        raise UnsupportedNode(
            "is not square, with a size equal to its stride and no padding. Use one of 2x2 and stride 2, or a "
            "nearest-neighbour upsampling and a convolution"
        )
    groups = given.get("group", 1)
    limits.enforce(factor, limits.KERNEL_SIDE, "a kernel's side", "Check the model.")
    limits.enforce(weights.size * groups, limits.PARAMETERS, "parameters", "Check the model.")
    by_group = weights.reshape(groups, inputs // groups, -1, factor, factor)
    kernel = ungrouped(by_group.transpose(3, 4, 1, 0, 2).reshape(factor, factor, inputs // groups, -1), groups)
    scope = builder.scope("conv2d_transpose")
    parts = [
        builder.add(new_conv(f"{scope}_{row}_{column}", source, kernel[None, None, row, column].copy(), bias))
        for row, column in np.ndindex(factor, factor)
    ]
    return _interleaved(parts, factor, builder)


def depth_to_space(source: str, given: Mapping[str, Any], builder: GraphBuilder) -> str:
    """Add ONNX's DepthToSpace with the attributes `given`. PyTorch's PixelShuffle is its mode CRD."""
    factor = given["blocksize"]
    channels = np.arange(builder.shapes[source].channels)
    by_place = channels.reshape(-1, factor**2).T if given.get("mode") == "CRD" else channels.reshape(factor**2, -1)
    return _interleaved([builder.selected(source, kept) for kept in by_place.tolist()], factor, builder)


def _interleaved(parts: Sequence[str], factor: int, builder: GraphBuilder) -> str:
    """Add the `DepthToSpace` of those layers, unless there is only one."""
    if factor == 1:
        return parts[0]
    name = f"{builder.scope('depth_to_space')}/DepthToSpace"
    return builder.add(DepthToSpace(name=name, inputs=tuple(parts), factor=factor))
