"""Darknet cfg and weights to a model, under the node names that the tutorial's converter gives."""

import math
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.codings import ExpCoding, SquareCoding
from yolo2dpu.board.model.description import BOX_FIELDS, MERGED, Head
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import refuse_failed_download
from yolo2dpu.network.formats.darknet.cfg import DEFAULT_ACTIVATION, Section, trained_resize
from yolo2dpu.network.formats.folding import batch_norm_terms, fold_affine, ungrouped, usable_variance
from yolo2dpu.network.graph import (
    Activation,
    Add,
    ChannelSlice,
    Concat,
    Conv,
    Graph,
    Input,
    Layer,
    Pad,
    Pool,
    Shape,
    Upsample,
    new_conv,
    output_shape,
)
from yolo2dpu.network.model import Model, check_size
from yolo2dpu.network.rewrites.channel_slices import selecting_conv

BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class _Stored:
    """How one convolution lies in the weights file."""

    layer: str
    line: int
    shape: tuple[int, int, int, int]  # outputs, inputs per group, height, width
    groups: int
    normalized: bool

    @property
    def count(self) -> int:
        return math.prod(self.shape) + self.shape[0] * (4 if self.normalized else 1)


class Parameters(NamedTuple):
    """Those of one [convolutional] section."""

    kernel: np.ndarray  # height, width, inputs per group, outputs
    bias: np.ndarray | None
    batch_norm: list[np.ndarray]  # gamma, beta, mean and variance, or none


class Architecture:
    """A cfg as a graph whose weights take no memory yet."""

    def __init__(self, sections: list[Section], size: tuple[int, int] | None = None) -> None:
        net = sections[0]
        self.source = net.source
        width, height = size or (net.integer("width", None), net.integer("height", None))
        self.resize = trained_resize(sections)
        self.heads: list[Head] = []
        self.anchors: list[tuple[float, float]] = []  # all that the last [yolo] section lists
        self.masks: list[list[int]] = []
        self.unequal_shortcuts = 0  # how many add tensors of different channel counts
        self.widening: list[str] = []  # convolutions of ours, which add empty channels for such a shortcut
        self.class_count = 0
        self.stored: list[_Stored] = []
        self._outputs: list[str] = []
        self._counts: Counter[str] = Counter()
        self._channels = {"input_1": net.integer("channels", 3)}
        self._layers: list[Layer] = [Input(name="input_1", shape=Shape(height, width, self._channels["input_1"]))]
        self._results: list[str] = []  # the tensor of each section, which is what routes count
        self._decoded = {index for index, section in enumerate(sections[1:]) if section.kind == "yolo"}
        self._origin: dict[str, Section] = {}
        for section in sections[1:]:
            previous = self._results[-1] if self._results else "input_1"
            self._results.append(self._add(section, previous))
        if not self.heads:
            raise UserError(f"{self.source} has no [yolo] section. Use the cfg of a YOLOv3 detector.")
        parameters = sum(layer.weights.size for layer in self._layers if isinstance(layer, Conv))
        # At worst each slice becomes a convolution.
        slices = [layer for layer in self._layers if isinstance(layer, ChannelSlice)]
        parameters += sum(self._channels[layer.inputs[0]] * len(layer.channels) for layer in slices)
        limits.enforce(parameters, limits.PARAMETERS, f"{self.source}, parameters", "Check its filters=.")
        self._check_shapes(width, height)
        self.graph = Graph(tuple(self._layers), tuple(self._outputs))

    def _check_shapes(self, width: int, height: int) -> None:
        place = self.source
        try:
            check_size(self._layers, width, height)
            shapes: dict[str, Shape] = {}
            for layer in self._layers:
                if layer.name in self._origin:
                    place = f"{self.source}, line {self._origin[layer.name].line}"
                shapes[layer.name] = output_shape(layer, [shapes[name] for name in layer.inputs])
        except UserError as error:
            raise UserError(f"{place}: {error}") from None

    def _add(self, section: Section, previous: str) -> str:
        if len(self._results) - 1 in self._decoded and section.kind != "route":
            raise section.error("", "follows a [yolo] layer, whose output is decoded. Put a [route] between.")
        match section.kind:
            case "convolutional":
                return self._convolution(section, previous)
            case "maxpool":
                return self._max_pool(section, previous)
            case "shortcut":
                return self._shortcut(section, previous)
            case "route":
                sources = tuple(self._group_of(section, name) for name in self._earlier(section, "layers"))
                if len(sources) == 1:
                    return sources[0]
                concat = Concat(name=f"{self._scope('concatenate')}/concat", inputs=sources)
                return self._append(section, concat, sum(self._channels[name] for name in sources))
            case "upsample":
                factor = section.integer("stride", 2, highest=limits.KERNEL_SIDE)
                name = f"{self._scope('up_sampling2d')}/ResizeNearestNeighbor"
                return self._append(section, Upsample(name=name, inputs=(previous,), factor=(factor, factor)))
            case "yolo":
                self._head(section, previous)
        return previous

    def _scope(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}_{self._counts[kind]}"

    def _append(self, section: Section, layer: Layer, channels: int = 0) -> str:
        self._channels[layer.name] = channels or self._channels[layer.inputs[0]]
        limits.enforce(channels, 1 << 20, f"{self.source}, line {section.line}, channels", "Check the cfg.")
        self._layers.append(layer)
        self._origin[layer.name] = section
        return layer.name

    def _earlier(self, section: Section, key: str) -> tuple[str, ...]:
        count = len(self._results)
        indices = section.integers(key)
        for index in indices:
            if not -count <= index < count:
                raise section.error(key, f"{key}= names layer {index}, but {count} come before it. Correct it.")
            if index % count in self._decoded:
                raise section.error(key, "reads a [yolo] layer's decoded output. Point it at a convolution.")
        return tuple(self._results[index] for index in indices)

    def _slice(self, section: Section, name: str, source: str, channels: range) -> str:
        return self._append(section, ChannelSlice(name=name, inputs=(source,), channels=tuple(channels)), len(channels))

    def _with_channel_count(self, section: Section, scope: str, source: str, count: int) -> str:
        """Cut a tensor down to its first `count` channels, or fill it up to that many with zeros."""
        if count < self._channels[source]:
            return self._slice(section, scope, source, range(count))
        empty = np.broadcast_to(np.float32(0), (1, 1, self._channels[source], count))
        name = self._append(section, new_conv(scope, source, empty, empty[0, 0, 0]), count)
        self.widening.append(name)
        return name

    def _group_of(self, section: Section, source: str) -> str:
        groups = section.integer("groups", 1)
        count, rest = divmod(self._channels[source], groups)
        if rest:
            raise section.error("groups", f"groups={groups} must divide its {self._channels[source]} channels.")
        first = count * section.integer("group_id", 0, 0, groups - 1)
        if groups == 1:
            return source
        return self._slice(section, self._scope("split"), source, range(first, first + count))

    def _shortcut(self, section: Section, previous: str) -> str:
        (earlier,), scope = self._earlier(section, "from"), self._scope("add")
        channels = self._channels[previous]
        if self._channels[earlier] != channels:  # Darknet adds the channels that both have
            earlier = self._with_channel_count(section, f"{scope}_channels", earlier, channels)
            self.unequal_shortcuts += 1
        add = Add(name=f"{scope}/add", inputs=(earlier, previous), activation=self._activation(section))
        return self._append(section, add)

    def _activation(self, section: Section) -> Activation | None:
        match section.text("activation", DEFAULT_ACTIVATION[section.kind]):
            case "leaky":
                return Activation("leaky", f"{self._scope('leaky_re_lu')}/LeakyRelu", float(np.float32(0.1)))
            case "relu":
                return Activation("relu", f"{self._scope('re_lu')}/Relu")
            case "relu6":
                return Activation("relu6", f"{self._scope('re_lu')}/Relu6")
            case "swish":
                return Activation("silu", f"{self._scope('swish')}/Mul")
            case "mish":
                return Activation("mish", f"{self._scope('mish')}/Mul")
        return None

    def _convolution(self, section: Section, source: str) -> str:
        filters, groups = section.integer("filters", 1), section.integer("groups", 1)
        size, stride = (section.integer(key, 1, highest=limits.KERNEL_SIDE) for key in ("size", "stride"))
        border = size // 2 if section.integer("pad", 0, 0) else section.integer("padding", 0, 0, size)
        channels = self._channels[source]
        if channels % groups or filters % groups:
            raise section.error(
                "groups", f"groups={groups} must divide its {channels} inputs and {filters} filters. Correct it."
            )
        depthwise = 1 < groups == channels == filters
        same = stride == 1 and 2 * border == size - 1
        if border and not same:
            # With a stride, the last rows of Darknet's padding are never read, and the converter omits them.
            sides = border, max(border - (2 * border - size) % stride, 0)
            pad = Pad(name=f"{self._scope('zero_padding2d')}/Pad", inputs=(source,), rows=sides, columns=sides)
            source = self._append(section, pad)
        empty = np.broadcast_to(np.float32(0), (size, size, 1 if depthwise else channels, filters))
        layer = replace(
            new_conv(self._scope("conv2d"), source, empty, empty[0, 0, 0]),
            kind="depthwise" if depthwise else "conv",
            stride=(stride, stride),
            padding="SAME" if same else "VALID",
            activation=self._activation(section),
        )
        normalized = any(section.integer(key, 0, 0) for key in ("batch_normalize", "cbn"))
        shape = filters, channels // groups, size, size
        self.stored.append(_Stored(layer.name, section.line, shape, 1 if depthwise else groups, normalized))
        return self._append(section, layer, filters)

    def _max_pool(self, section: Section, source: str) -> str:
        stride = section.integer("stride", 1, highest=limits.KERNEL_SIDE)
        size = section.integer("size", stride, highest=limits.KERNEL_SIDE)
        name = f"{self._scope('max_pooling2d')}/MaxPool"
        pool = Pool(name=name, inputs=(source,), size=(size, size), stride=(stride, stride), padding="SAME")
        if (size - 1) // 2 != max(size - stride, 0) // 2:
            # Darknet starts this window earlier than TensorFlow does: pool everywhere, then subsample.
            dense = self._append(section, replace(pool, name=f"{name}_dense", stride=(1, 1)))
            pool = replace(pool, inputs=(dense,), size=(1, 1))
        return self._append(section, pool)

    def _head(self, section: Section, source: str) -> None:
        sides = section.numbers("anchors")
        if len(sides) % 2 or min(sides) <= 0:
            raise section.error("anchors", "anchors= must be pairs of positive numbers. Correct it.")
        anchors = list(zip(sides[::2], sides[1::2], strict=True))
        mask = section.integers("mask", ",".join(map(str, range(len(anchors)))))
        if not all(0 <= index < len(anchors) for index in mask):
            raise section.error("mask", f"mask= must choose among the {len(anchors)} anchors, from 0. Correct it.")
        classes = section.integer("classes", 20)
        if self.heads and classes != self.class_count:
            raise section.error("classes", f"has classes={classes}, the first {self.class_count}. Make them equal.")
        filters = len(mask) * (BOX_FIELDS + classes)
        if source in self._outputs or source not in self._origin:
            raise section.error("", "does not follow a convolution of its own. Add one.")
        if self._channels[source] != filters:
            raise section.error(
                "classes",
                f"classes={classes} with {len(mask)} anchors needs filters={filters} in the layer at line "
                f"{self._origin[source].line}, which has {self._channels[source]}. Correct filters= or classes=.",
            )
        coding = SquareCoding if section.integer("new_coords", 0, 0, 1) else ExpCoding
        if self.heads and coding is not self.heads[0].coding:
            raise section.error("new_coords", "differs from the first in new_coords=. Make them equal.")
        self.class_count, self.anchors = classes, anchors
        self.masks.append(mask)
        self._outputs.append(source)
        scale_x_y = section.numbers("scale_x_y", "1")[0]
        self.heads.append(Head(tuple(anchors[index] for index in mask), scale_x_y, coding, (MERGED,)))


def read_darknet(architecture: Architecture, weights: Path) -> Model:
    refuse_failed_download(weights)
    with weights.open("rb") as file:
        major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
        if not (0 <= major < 1000 and 0 <= minor < 1000):
            raise UserError(f"{weights} does not start as Darknet weights do. Is it the right file?")
        header = 20 if major * 10 + minor >= 2 else 16
        if weights.stat().st_size == 20 + 4 * sum(stored.count for stored in architecture.stored):
            header = 20  # PyTorch-YOLOv3 writes the long one with any version
        _check_length(architecture, weights, weights.stat().st_size - header)
        file.seek(header)
        parameters = (_unpacked(stored, np.fromfile(file, "<f4", stored.count)) for stored in architecture.stored)
        return filled(architecture, parameters, BATCH_NORM_EPSILON, weights)


def _unpacked(stored: _Stored, values: np.ndarray) -> Parameters:
    vectors, kernel = np.split(values, [stored.count - math.prod(stored.shape)])
    kernel = kernel.reshape(stored.shape).transpose(2, 3, 1, 0)
    if not stored.normalized:
        return Parameters(kernel, vectors.copy(), [])
    beta, gamma, mean, variance = vectors.reshape(4, -1)
    return Parameters(kernel, None, [gamma, beta, mean, variance])


def filled(architecture: Architecture, parameters: Iterable[Parameters], epsilon: float, path: Path) -> Model:
    """The cfg's model, with the parameters that were read from `path` for each of `architecture.stored`."""
    convs = {layer.name: layer for layer in architecture.graph.convs}
    notes = []
    for stored, (kernel, bias, batch_norm) in zip(architecture.stored, parameters, strict=True):
        layer = replace(convs[stored.layer], weights=ungrouped(np.ascontiguousarray(kernel), stored.groups), bias=bias)
        place = f"{layer.name} ({architecture.source}, line {stored.line})"
        if batch_norm:
            gamma, beta, mean, variance = batch_norm
            with blaming(path):
                variance, mended = usable_variance(variance, epsilon, place)
            layer = fold_affine(layer, *batch_norm_terms(gamma, beta, mean, variance, epsilon))
            notes += mended
        if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias_or_zeros).all()):
            raise UserError(
                f"{path} has NaN or infinite values in {place}. Training diverged: use an earlier backup, or a lower "
                "learning rate."
            )
        convs[layer.name] = layer
    for name in architecture.widening:
        _, _, inputs, outputs = convs[name].weights.shape
        chosen = selecting_conv("", "", inputs, range(outputs))
        convs[name] = replace(convs[name], weights=chosen.weights, bias=chosen.bias)
    if grouped := sum(stored.groups > 1 for stored in architecture.stored):
        notes.append(f"Rewrote {grouped} grouped convolution(s) as ordinary ones, for the DPU.")
    if unequal := architecture.unequal_shortcuts:
        notes.append(f"Gave {unequal} shortcut(s) between unequal channel counts a 1x1 convolution that evens them.")
    graph = architecture.graph.replacing(convs.values()).without_dead_layers()
    return Model(graph, tuple(architecture.heads), notes=tuple(notes), resize=architecture.resize)


def _check_length(architecture: Architecture, weights: Path, found: int) -> None:
    needed = 4 * sum(stored.count for stored in architecture.stored)
    if found == needed:
        return
    anchors = dict(zip(architecture.graph.outputs, (len(head.anchors) for head in architecture.heads), strict=True))
    per_class = 4 * sum(
        stored.count // stored.shape[0] * anchors.get(stored.layer, 0) for stored in architecture.stored
    )
    extra, remainder = divmod(found - needed, per_class or needed)
    classes = architecture.class_count + extra
    if per_class and not remainder and classes > 0:
        filters = len(architecture.heads[0].anchors) * (BOX_FIELDS + classes)
        raise UserError(
            f"{weights} would fit {classes} classes, but {architecture.source} has {architecture.class_count}. "
            f"Set classes={classes} in each [yolo] section and filters={filters} in the convolution before it."
        )
    sizes = f"{weights} holds {max(found, 0):,} bytes of weights, and {architecture.source} needs {needed:,}."
    if found < needed:
        raise UserError(f"{sizes} It is truncated, or of a smaller model. Copy it again, or use its own cfg.")
    raise UserError(f"{sizes} It belongs to a larger model. Use the cfg that it was trained with.")
