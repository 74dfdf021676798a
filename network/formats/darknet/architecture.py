"""The graph that a Darknet cfg describes, under the node names that the tutorial's converter gives."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from yolo2dpu.board.model.codings import ExpCoding, SquareCoding
from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES, MERGED, Head
from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.anchors import Anchor
from yolo2dpu.network.formats.darknet.cfg import DEFAULT_ACTIVATION, Section, trained_resize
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
from yolo2dpu.network.model import check_size

_IMAGE = "input_1"
_MOST_CHANNELS = 1 << 20
_LEAKY_SLOPE = float(np.float32(0.1))


@dataclass(frozen=True)
class StoredConv:
    """How one [convolutional] section's parameters lie in the weights file."""

    layer: str
    line: int  # in the cfg
    section: int  # its index among the cfg's layers, as Darknet counts them
    shape: tuple[int, int, int, int]  # outputs, inputs per group, height, width
    groups: int  # 1 for a depthwise layer too, whose weights need no ungrouping
    normalized: bool

    @property
    def count(self) -> int:
        """How many floats it takes: the weights, and for each filter a bias or the four terms of a batch norm."""
        vectors = 4 if self.normalized else 1
        return math.prod(self.shape) + vectors * self.shape[0]


class Architecture:
    """A cfg's heads, and its graph, whose weights are placeholders that take no memory. `size` overrides the cfg's."""

    def __init__(self, sections: list[Section], size: Size | None = None) -> None:
        net = sections[0]
        self.source = net.source
        width, height = size or (net.integer("width", None), net.integer("height", None))
        self.resize = trained_resize(sections)
        builder = _GraphBuilder(Shape(height, width, net.integer("channels", 3)), self.source)
        for section in sections[1:]:
            builder.add(section)
        self.graph = builder.checked_graph()
        self.heads = builder.heads
        self.class_count = builder.class_count
        self.anchors = builder.anchors  # all that the last [yolo] section lists
        self.masks = builder.masks  # for each head, the indices of its anchors
        self.stored = builder.stored  # in the order of the weights file
        self.unequal_shortcuts = builder.unequal_shortcuts  # how many add tensors of different channel counts
        self.widening = builder.widening  # the convolutions that we add, to give such a shortcut empty channels


def _placeholder_conv(scope: str, source: str, shape: tuple[int, int, int, int]) -> Conv:
    """A convolution whose weights have that shape, and are zeros that take no memory."""
    zeros = np.broadcast_to(np.float32(0), shape)
    return new_conv(scope, source, zeros, zeros[0, 0, 0])


class _GraphBuilder:
    """Turns a cfg's sections into layers and heads, one by one. A method that adds layers returns the last's name."""

    def __init__(self, image: Shape, source: str) -> None:
        self.heads: list[Head] = []
        self.class_count = 0
        self.anchors: list[Anchor] = []
        self.masks: list[list[int]] = []
        self.stored: list[StoredConv] = []
        self.unequal_shortcuts = 0
        self.widening: list[str] = []
        self._image = image
        self._source = source
        self._layers: list[Layer] = [Input(name=_IMAGE, shape=image)]
        self._outputs: list[str] = []
        self._channels = {_IMAGE: image.channels}  # by the layer's name
        self._lines: dict[str, int] = {}  # in the cfg, by the layer's name
        self._scope_counts: Counter[str] = Counter()
        # The layer that holds each section's result, which is what routes count. None for a [yolo] section's boxes.
        self._results: list[str | None] = []

    def add(self, section: Section) -> None:
        """Add the layers or the head of the cfg's next section."""
        if section.kind == "route":
            self._results.append(self._route(section))
            return
        previous = self._results[-1] if self._results else _IMAGE
        if previous is None:
            raise section.error("", "follows a [yolo] layer, whose output is decoded. Put a [route] between.")
        result: str | None
        match section.kind:
            case "convolutional":
                result = self._convolution(section, previous)
            case "maxpool":
                result = self._max_pool(section, previous)
            case "shortcut":
                result = self._shortcut(section, previous)
            case "upsample":
                result = self._upsample(section, previous)
            case "yolo":
                self._head(section, previous)
                result = None
            case _:  # [dropout], which does nothing at inference
                result = previous
        self._results.append(result)

    def checked_graph(self) -> Graph:
        """The graph of all the sections. One with no head, too many parameters or mismatched shapes is refused."""
        if not self.heads:
            raise UserError(f"{self._source} has no [yolo] section. Use the cfg of a YOLOv3 detector.")
        parameters = sum(layer.weights.size for layer in self._layers if isinstance(layer, Conv))
        # At worst each slice becomes a convolution.
        slices = [layer for layer in self._layers if isinstance(layer, ChannelSlice)]
        parameters += sum(self._channels[layer.inputs[0]] * len(layer.channels) for layer in slices)
        limits.enforce(parameters, limits.PARAMETERS, f"{self._source}, parameters", "Check its filters=.")
        self._check_shapes()
        return Graph(tuple(self._layers), tuple(self._outputs))

    def _check_shapes(self) -> None:
        """Refuse a bad input size, or a layer that cannot take its inputs, naming that layer's line in the cfg."""
        place = self._source
        try:
            check_size(self._layers, self._image.width, self._image.height)
            shapes: dict[str, Shape] = {}
            for layer in self._layers:
                if layer.name in self._lines:
                    place = f"{self._source}, line {self._lines[layer.name]}"
                shapes[layer.name] = output_shape(layer, [shapes[name] for name in layer.inputs])
        except UserError as error:
            raise UserError(f"{place}: {error}") from None

    def _scope(self, kind: str) -> str:
        """The next unused name for a kind of layer, numbered as Keras does: conv2d_1, conv2d_2 and so on."""
        self._scope_counts[kind] += 1
        return f"{kind}_{self._scope_counts[kind]}"

    def _append(self, section: Section, layer: Layer, channels: int | None = None) -> str:
        """Add one of a section's layers. Its result has so many `channels`, or by default as many as its input."""
        if channels is None:
            channels = self._channels[layer.inputs[0]]
        limits.enforce(channels, _MOST_CHANNELS, f"{self._source}, line {section.line}, channels", "Check the cfg.")
        self._channels[layer.name] = channels
        self._lines[layer.name] = section.line
        self._layers.append(layer)
        return layer.name

    def _earlier(self, section: Section, key: str) -> list[str]:
        """The layers that hold the results of the sections which `key` lists. A negative index counts back."""
        count = len(self._results)
        names = []
        for index in section.integers(key):
            if not -count <= index < count:
                raise section.error(key, f"{key}= names layer {index}, but {count} come before it. Correct it.")
            name = self._results[index]
            if name is None:
                raise section.error(key, "reads a [yolo] layer's decoded output. Point it at a convolution.")
            names.append(name)
        return names

    def _slice(self, section: Section, name: str, source: str, channels: range) -> str:
        """Add a slice that takes those channels of `source`."""
        return self._append(section, ChannelSlice(name=name, inputs=(source,), channels=tuple(channels)), len(channels))

    def _route(self, section: Section) -> str:
        """Add a [route]: the concat of earlier results, or of one group of each one's channels."""
        sources = tuple(self._group_of(section, name) for name in self._earlier(section, "layers"))
        if len(sources) == 1:
            return sources[0]
        concat = Concat(name=f"{self._scope('concatenate')}/concat", inputs=sources)
        return self._append(section, concat, sum(self._channels[name] for name in sources))

    def _group_of(self, section: Section, source: str) -> str:
        """Add the slice of `source` that a route's groups= and group_id= choose, unless that is the whole of it."""
        groups = section.integer("groups", 1)
        count, rest = divmod(self._channels[source], groups)
        if rest:
            raise section.error("groups", f"groups={groups} must divide its {self._channels[source]} channels.")
        first = count * section.integer("group_id", 0, lowest=0, highest=groups - 1)
        if groups == 1:
            return source
        return self._slice(section, self._scope("split"), source, range(first, first + count))

    def _shortcut(self, section: Section, previous: str) -> str:
        """Add a [shortcut]: the sum of `previous` and an earlier result, over the channels that both have."""
        (earlier,) = self._earlier(section, "from")
        scope = self._scope("add")
        channels = self._channels[previous]
        if self._channels[earlier] != channels:
            earlier = self._with_channel_count(section, f"{scope}_channels", earlier, channels)
            self.unequal_shortcuts += 1
        add = Add(name=f"{scope}/add", inputs=(earlier, previous), activation=self._activation(section))
        return self._append(section, add)

    def _with_channel_count(self, section: Section, scope: str, source: str, count: int) -> str:
        """Add a layer that cuts `source` down to its first `count` channels, or widens it to that many with zeros."""
        if count < self._channels[source]:
            return self._slice(section, scope, source, range(count))
        name = self._append(section, _placeholder_conv(scope, source, (1, 1, self._channels[source], count)), count)
        self.widening.append(name)
        return name

    def _activation(self, section: Section) -> Activation | None:
        """A section's activation. None for `linear`, and for a head's `logistic`, which the decoder applies."""
        match section.text("activation", DEFAULT_ACTIVATION[section.kind]):
            case "leaky":
                return Activation("leaky", f"{self._scope('leaky_re_lu')}/LeakyRelu", _LEAKY_SLOPE)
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
        """Add a [convolutional] section, after a `Pad` if Darknet pads it otherwise than TensorFlow would."""
        filters = section.integer("filters", 1)
        groups = section.integer("groups", 1)
        size = section.integer("size", 1, highest=limits.KERNEL_SIDE)
        stride = section.integer("stride", 1, highest=limits.KERNEL_SIDE)
        border = size // 2 if section.flag("pad") else section.integer("padding", 0, lowest=0, highest=size)
        channels = self._channels[source]
        if channels % groups or filters % groups:
            raise section.error(
                "groups", f"groups={groups} must divide its {channels} inputs and {filters} filters. Correct it."
            )
        is_depthwise = 1 < groups == channels == filters
        is_same = stride == 1 and 2 * border == size - 1
        if border and not is_same:
            # With a stride, the last rows of Darknet's padding are never read, and the converter omits them.
            unread = (2 * border - size) % stride
            sides = border, max(border - unread, 0)
            pad = Pad(name=f"{self._scope('zero_padding2d')}/Pad", inputs=(source,), rows=sides, columns=sides)
            source = self._append(section, pad)
        layer = replace(
            _placeholder_conv(self._scope("conv2d"), source, (size, size, 1 if is_depthwise else channels, filters)),
            kind="depthwise" if is_depthwise else "conv",
            stride=(stride, stride),
            padding="SAME" if is_same else "VALID",
            activation=self._activation(section),
        )
        normalized = section.flag("batch_normalize") or section.flag("cbn")
        shape = filters, channels // groups, size, size
        stored_groups = 1 if is_depthwise else groups
        self.stored.append(StoredConv(layer.name, section.line, len(self._results), shape, stored_groups, normalized))
        return self._append(section, layer, filters)

    def _max_pool(self, section: Section, source: str) -> str:
        """Add a [maxpool], as two pools if Darknet starts its window earlier than TensorFlow would."""
        stride = section.integer("stride", 1, highest=limits.KERNEL_SIDE)
        size = section.integer("size", stride, highest=limits.KERNEL_SIDE)
        name = f"{self._scope('max_pooling2d')}/MaxPool"
        pool = Pool(name=name, inputs=(source,), size=(size, size), stride=(stride, stride), padding="SAME")
        darknet_padding = (size - 1) // 2
        tensorflow_padding = max(size - stride, 0) // 2
        if darknet_padding != tensorflow_padding:  # pool at every pixel, then subsample
            dense = self._append(section, replace(pool, name=f"{name}_dense", stride=(1, 1)))
            pool = replace(pool, inputs=(dense,), size=(1, 1))
        return self._append(section, pool)

    def _upsample(self, section: Section, source: str) -> str:
        """Add an [upsample], whose stride= is its factor."""
        factor = section.integer("stride", 2, highest=limits.KERNEL_SIDE)
        name = f"{self._scope('up_sampling2d')}/ResizeNearestNeighbor"
        return self._append(section, Upsample(name=name, inputs=(source,), factor=(factor, factor)))

    def _head(self, section: Section, source: str) -> None:
        """Make `source` an output, and record the head that a [yolo] section describes."""
        anchors, mask = _anchors_and_mask(section)
        classes = section.integer("classes", 20)
        if self.heads and classes != self.class_count:
            raise section.error("classes", f"has classes={classes}, the first {self.class_count}. Make them equal.")
        if source in self._outputs or source == _IMAGE:
            raise section.error("", "does not follow a convolution of its own. Add one.")
        filters = len(mask) * (FIELDS_BEFORE_CLASSES + classes)
        if self._channels[source] != filters:
            raise section.error(
                "classes",
                f"classes={classes} with {len(mask)} anchors needs filters={filters} in the layer at line "
                f"{self._lines[source]}, which has {self._channels[source]}. Correct filters= or classes=.",
            )
        coding = SquareCoding if section.flag("new_coords", highest=1) else ExpCoding
        if self.heads and coding is not self.heads[0].coding:
            raise section.error("new_coords", "differs from the first in new_coords=. Make them equal.")
        scale_x_y = section.numbers("scale_x_y", "1")[0]
        self.class_count = classes
        self.anchors = anchors
        self.masks.append(mask)
        self._outputs.append(source)
        self.heads.append(Head(tuple(anchors[index] for index in mask), scale_x_y, coding, (MERGED,)))


def _anchors_and_mask(section: Section) -> tuple[list[Anchor], list[int]]:
    """All the anchors that a [yolo] section lists, and the indices of its own: by default, of them all."""
    sides = section.numbers("anchors")
    if len(sides) % 2 or min(sides) <= 0:
        raise section.error("anchors", "anchors= must be pairs of positive numbers. Correct it.")
    anchors = list(zip(sides[::2], sides[1::2], strict=True))
    mask = section.integers("mask", ",".join(map(str, range(len(anchors)))))
    if not all(0 <= index < len(anchors) for index in mask):
        raise section.error("mask", f"mask= must choose among the {len(anchors)} anchors, from 0. Correct it.")
    return anchors, mask
