"""A graph together with what its outputs mean."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from typing import Any, assert_never

import numpy as np

from yolo2dpu.board.model.description import CLASSES, Description, Head
from yolo2dpu.board.model.preprocessing import GREY, LETTERBOX, Preprocessor
from yolo2dpu.board.model.tasks import SEGMENT
from yolo2dpu.board.model.tiling import Tiling, stored_tiling
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting
from yolo2dpu.network.graph import (
    Activate,
    Add,
    Attention,
    ChannelSlice,
    Concat,
    Conv,
    DepthToSpace,
    Graph,
    Input,
    Layer,
    Pad,
    PiecewiseLinear,
    Pool,
    Reshape,
    Upsample,
)
from yolo2dpu.network.pixels import Pixels


@dataclass(frozen=True, eq=False)
class Model:
    """A graph, with how its pictures are preprocessed and what its outputs mean.

    The graph's outputs are those of the first head, then the next's. A model with masks has their prototypes as one
    more. There are no heads if the anchors are unknown.
    """

    graph: Graph
    heads: tuple[Head, ...] = ()
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was cut or rewritten on the way here
    warnings: tuple[str, ...] = ()
    resize: str | None = None  # None unless the model's file or a setting says how, which means letterboxing
    padding: int = GREY
    trained_on: Pixels = field(default_factory=Pixels)  # for the record: `read_model` makes the graph take RGB in 0..1
    tiling: Tiling | None = None  # how a picture is cut up, if the graph takes it a tile at a time
    untrained: tuple[str, ...] = ()  # the convolutions that a backbone's file lacked, which training must not freeze

    @property
    def preprocessor(self) -> Preprocessor:
        """What turns a picture into the graph's input."""
        height, width, channels = self.graph.input.shape
        return Preprocessor(width, height, channels, self.resize or LETTERBOX, self.padding)

    @property
    def description(self) -> Description:
        """The model without its layers, as the decoder and the board know it."""
        shapes = tuple(self.graph.shapes[name] for name in self.graph.outputs)
        return Description(self.preprocessor, self.heads, shapes, self.classes, self.tiling)

    def with_graph(self, graph: Graph, *notes: str) -> "Model":
        """The model with another graph that has the same outputs, and with any further notes."""
        return replace(self, graph=graph, notes=(*self.notes, *notes))

    def require_heads(self, purpose: str) -> None:
        """Raise a `UserError` that names `purpose` if the model has no heads."""
        if not self.heads:
            raise UserError(
                f"{purpose} needs the model's anchors and classes, and a TensorFlow or Keras file has none. "
                "Add cfg= with the Darknet cfg that it was made from, or anchors=."
            )

    def describe(self) -> dict[str, Any]:
        """The content of model.json."""
        graph = self.graph
        described = {
            "width": graph.input.shape.width,
            "height": graph.input.shape.height,
            "channels": graph.input.shape.channels,
            "resize": self.preprocessor.resize,
            "padding": self.padding,
            **stored_tiling(self.tiling),
            "trained_on": asdict(self.trained_on),
            "input": graph.input.name,
            "outputs": [graph[name].output_node for name in graph.outputs],
            "heads": [self._describe_head(index) for index in range(len(self.heads))],
            "classes": list(self.classes),
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }
        if self.description.task == SEGMENT:
            name = graph.outputs[self.description.prototypes]
            described["prototypes"] = {"layer": name, "shape": list(graph.shapes[name])}
        return described

    def _describe_head(self, index: int) -> dict[str, Any]:
        """A head's entry in model.json. `layer` is its first output's, and `shape` has the channels of them all."""
        head = self.heads[index]
        names = [self.graph.outputs[output] for output in self.description.outputs_of(index)]
        shapes = [self.graph.shapes[name] for name in names]
        return {
            "layer": names[0],
            "shape": [*self.description.grid(index), sum(shape.channels for shape in shapes)],
            "anchors": [list(anchor) for anchor in head.anchors],
            "scale_x_y": head.scale_x_y,
            "kind": head.coding.name,
            "one_to_one": head.one_to_one,
            "voting": head.voting,
            "keypoint_coding": head.keypoint_coding._asdict() if head.keypoint_coding else None,
            "angle_coding": head.angle_coding.name if head.angle_coding else None,
            "outputs": [
                {"role": role, "layer": name, "shape": list(shape)}
                for role, name, shape in zip(head.roles, names, shapes, strict=True)
            ],
        }

    def with_metadata(self, description: dict[str, Any]) -> "Model":
        """The model with the class names, notes, warnings and `trained_on` of a model.json, which archives lack."""
        pixels = description.get("trained_on", {})
        as_tuples = {key: tuple(pixels[key]) for key in ("mean", "std") if key in pixels}
        return replace(
            self,
            classes=tuple(description["classes"]),
            notes=tuple(description["notes"]),
            warnings=tuple(description["warnings"]),
            trained_on=Pixels(**(pixels | as_tuples)),
        )

    def resized(self, width: int, height: int) -> "Model":
        """The same model for an input of another size, which its stride must divide."""
        check_size(self.graph.layers, width, height)
        return self.with_graph(self.graph.resized(width, height))


def total_stride(layers: Sequence[Layer]) -> int:
    """The stride of the coarsest tensor: how many input pixels lie between two of its cells."""
    strides: dict[str, float] = {}
    for layer in layers:
        stride = strides[layer.inputs[0]] if layer.inputs else 1
        match layer:
            case Conv() | Pool():
                stride *= max(layer.stride)
            case Upsample():
                stride /= max(layer.factor)
            case DepthToSpace():
                stride /= layer.factor
            case (
                Input()
                | PiecewiseLinear()
                | ChannelSlice()
                | Add()
                | Activate()
                | Attention()
                | Concat()
                | Pad()
                | Reshape()
            ):
                pass
            case _:
                assert_never(layer)
        strides[layer.name] = min(stride, limits.TENSOR_VALUES)  # so that an absurd model's stays finite
    return int(max(strides.values()))


def check_size(layers: Sequence[Layer], width: int, height: int) -> None:
    """Refuse an input size that is too large, or that the layers' total stride does not divide."""
    limits.enforce(max(width, height), limits.INPUT_SIDE, "the input's side", f"Use a smaller {setting('size')}.")
    stride = total_stride(layers)
    if width % stride or height % stride:
        nearest = max(1, round(width / stride)) * stride, max(1, round(height / stride)) * stride
        raise UserError(
            f"the network's stride of {stride} does not divide the size {width}x{height}. "
            f"Use {setting('size', nearest)}."
        )


def keep_classes(model: Model, wanted: Sequence[str]) -> Model:
    """Cut the heads down to the classes `wanted`, in that order. The scores of those classes do not change."""
    model.require_heads("classes=")
    for name in wanted:
        if name not in model.classes:
            nearest = get_close_matches(name, model.classes, n=3, cutoff=0.4) or model.classes[:8]
            raise UserError(f"classes=: the model has no class {name!r}. It has {', '.join(nearest)}, for example.")
    indices = [model.classes.index(name) for name in wanted]
    trimmed = []
    for head in range(len(model.heads)):
        name, channels = channels_for_classes(model, head, indices)
        layer = model.graph[name]
        if not isinstance(layer, Conv) or layer.per_channel or model.graph.consumers[name]:
            raise UserError(f"classes=: head {name} is not a plain final convolution. Leave classes= out.")
        layer = replace(layer, bias=layer.bias_or_zeros, is_identity=False)
        trimmed.append(layer.take_outputs(channels.ravel()))
    note = f"Kept {len(wanted)} of {len(model.classes)} classes."
    return replace(model.with_graph(model.graph.replacing(trimmed), note), classes=tuple(wanted))


def channels_for_classes(model: Model, head: int, indices: Sequence[int]) -> tuple[str, np.ndarray]:
    """The output that has a head's classes, and its channels that stay if only the classes at `indices` do.

    There is a row for each anchor. It ends with those classes, after the box and objectness of a merged output.
    """
    output, classes = model.description.channels(head, CLASSES)
    name = model.graph.outputs[output]
    every = np.arange(model.graph.shapes[name].channels).reshape(len(classes), -1)
    return name, np.hstack([every[:, : -len(model.classes)], classes[:, indices]])


def unnamed_classes(count: int) -> tuple[str, ...]:
    """Placeholders for the names of `count` classes: class_0, class_1 and so on."""
    return tuple(f"class_{index}" for index in range(count))
