"""A graph together with what its outputs mean."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from typing import Any, assert_never

import numpy as np

from yolo2dpu.board.model.description import DISTANCES, Description, Head
from yolo2dpu.board.model.preprocessing import GREY, LETTERBOX, Preprocessor
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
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
)
from yolo2dpu.network.pixels import Pixels


@dataclass(frozen=True, eq=False)
class Model:
    """`heads` has one entry per output of `graph`, or none when the anchors are unknown."""

    graph: Graph
    heads: tuple[Head, ...] = ()
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was cut or rewritten on the way here
    warnings: tuple[str, ...] = ()
    resize: str | None = None  # if the model's file or a setting has told
    padding: int = GREY
    trained_on: Pixels = field(default_factory=Pixels)  # for the record: `read_model` makes the graph take RGB in 0..1

    @property
    def preprocessor(self) -> Preprocessor:
        height, width, channels = self.graph.input.shape
        return Preprocessor(width, height, channels, self.resize or LETTERBOX, self.padding)

    @property
    def description(self) -> Description:
        shapes = tuple(self.graph.shapes[name] for name in self.graph.outputs)
        return Description(self.preprocessor, self.heads, shapes, self.classes)

    def fields(self, index: int) -> np.ndarray:
        """A head's channels, with a row for each anchor: the box, any objectness, and last the classes."""
        channels = self.graph.shapes[self.graph.outputs[index]].channels
        return np.arange(channels).reshape(len(self.heads[index].anchors), -1)

    def box_channels(self, index: int) -> np.ndarray:
        return self.fields(index)[:, : -len(self.classes) if self.heads[index].kind == DISTANCES else 4].ravel()

    def gate_channels(self, index: int) -> np.ndarray:
        """The logits that decide whether there is a box at all."""
        fields = self.fields(index)
        return fields[0, -len(self.classes) :] if self.heads[index].kind == DISTANCES else fields[:, 4]

    def with_graph(self, graph: Graph, *notes: str) -> "Model":
        return replace(self, graph=graph, notes=(*self.notes, *notes))

    def require_heads(self, purpose: str) -> None:
        if not self.heads:
            raise UserError(
                f"{purpose} needs the model's anchors and classes, and a TensorFlow or Keras file has none. "
                "Add cfg= with the Darknet cfg that it was made from, or anchors=."
            )

    def describe(self) -> dict[str, Any]:
        """The content of model.json."""
        graph = self.graph
        return {
            "width": graph.input.shape.width,
            "height": graph.input.shape.height,
            "channels": graph.input.shape.channels,
            "resize": self.preprocessor.resize,
            "padding": self.padding,
            "trained_on": asdict(self.trained_on),
            "input": graph.input.name,
            "outputs": [graph[name].output_node for name in graph.outputs],
            "heads": [
                {
                    "layer": name,
                    "shape": list(graph.shapes[name]),
                    "anchors": [list(anchor) for anchor in head.anchors],
                    "scale_x_y": head.scale_x_y,
                    "kind": head.kind,
                }
                for name, head in zip(graph.outputs, self.heads, strict=False)
            ],
            "classes": list(self.classes),
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }

    def named_as(self, description: dict[str, Any]) -> "Model":
        """With the words that model.json adds to the numbers."""
        classes, notes, warnings = (tuple(description[key]) for key in ("classes", "notes", "warnings"))
        stored = description.get("trained_on", {})
        pixels = Pixels(**stored | {key: tuple(stored[key]) for key in ("mean", "std") if key in stored})
        return replace(self, classes=classes, notes=notes, warnings=warnings, trained_on=pixels)

    def resized(self, width: int, height: int) -> "Model":
        check_size(self.graph.layers, width, height)
        return self.with_graph(self.graph.resized(width, height))


def total_stride(layers: Sequence[Layer]) -> int:
    """The most input pixels that any tensor has between two of its own."""
    strides: dict[str, float] = {}
    for layer in layers:
        stride = strides[layer.inputs[0]] if layer.inputs else 1
        match layer:
            case Conv() | Pool():
                stride *= max(layer.stride)
            case Upsample():
                stride /= max(layer.factor)
            case Input() | PiecewiseLinear() | ChannelSlice() | Add() | Activate() | Concat() | Pad() | Reshape():
                pass
            case _:
                assert_never(layer)
        strides[layer.name] = min(stride, limits.TENSOR_VALUES)
    return int(max(strides.values()))


def check_size(layers: Sequence[Layer], width: int, height: int) -> None:
    limits.enforce(max(width, height), limits.INPUT_SIDE, "the input's side", "Use a smaller size=.")
    stride = total_stride(layers)
    if width % stride or height % stride:
        nearest = "x".join(str(max(1, round(side / stride)) * stride) for side in (width, height))
        raise UserError(
            f"the network's stride of {stride} does not divide the size {width}x{height}. Use size={nearest}."
        )


def keep_classes(model: Model, wanted: Sequence[str]) -> Model:
    """Cut the heads down to `wanted`, in that order. The scores of those classes do not change."""
    model.require_heads("classes=")
    for name in wanted:
        if name not in model.classes:
            nearest = get_close_matches(name, model.classes, n=3, cutoff=0.4) or model.classes[:8]
            raise UserError(f"classes=: the model has no class {name!r}. It has {', '.join(nearest)}, for example.")
    trimmed = []
    for index, name in enumerate(model.graph.outputs):
        layer = model.graph[name]
        if not isinstance(layer, Conv) or layer.per_channel or model.graph.consumers[name]:
            raise UserError(f"classes=: head {name} is not a plain final convolution. Leave classes= out.")
        others, classes = np.hsplit(model.fields(index), [-len(model.classes)])
        kept = np.hstack([others, classes[:, list(map(model.classes.index, wanted))]]).ravel()
        trimmed.append(replace(layer, weights=layer.weights[..., kept], bias=layer.bias_or_zeros[kept]))
    note = f"Kept {len(wanted)} of {len(model.classes)} classes."
    return replace(model.with_graph(model.graph.replacing(trimmed), note), classes=tuple(wanted))


def unnamed_classes(count: int) -> tuple[str, ...]:
    return tuple(f"class_{index}" for index in range(count))
