"""An exported YOLO as a model: its body, its heads, and how it was fed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

from yolo2dpu.board.model.codings import BoxCoding, DistanceCoding, ExpCoding, OffsetCoding
from yolo2dpu.board.model.description import BOX_FIELDS, MERGED, Head, separate_roles
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.network.formats.families import FAMILIES, IMAGENET
from yolo2dpu.network.formats.model_files import PADDLE_CONFIG
from yolo2dpu.network.formats.onnx.companions import read_paddle_config, stored_names
from yolo2dpu.network.formats.onnx.cutting import Cut, channels_first, cut, depending_on, feeding
from yolo2dpu.network.formats.onnx.decoding import Tail, decodes_alike, with_anchors_of
from yolo2dpu.network.formats.onnx.loading import Evaluator, load_onnx
from yolo2dpu.network.formats.onnx.translation import Translation
from yolo2dpu.network.graph import Conv, Graph, Layer, Shape, new_conv
from yolo2dpu.network.model import Model, unnamed_classes
from yolo2dpu.network.pixels import Pixels, taking_rgb

# YOLOX took normalised pixels before 0.1.1, as some ports still do. Nano's filters are then 1.1, and else 0.03.
_LARGEST_NORM_FOR_BYTES = 0.25
_LARGEST_BATCH = 16
_USUAL_SIZE = 416, 416
_USUAL_BOX_CHANNELS = 64  # 16 bins for each edge
_ANCHOR_COUNTS = 3, 1, 2, 4, 5, 6, 7, 8, 9
_DECODES = "Mul", "Div", "Exp", "Pow", "Softmax"
_UNKNOWN_HEADS = (
    "its last convolutions are not those of YOLOv3 to v8 or YOLOX. "
    "Name them in output_nodes=, each box before its classes."
)

Parts = list[list[str]]  # for each head, the layers that are its outputs


def read_onnx(path: Path, size: tuple[int, int] | None, family: str | None, ends: Sequence[str]) -> tuple[Model, str]:
    """Also returns its family. A file that does not hold its anchors gives no heads, and perhaps no family."""
    with _well_formed(path):
        return _Export(path, load_onnx(path), size, ends).model(family)


def read_own_onnx(path: Path) -> tuple[Graph, dict[str, str]]:
    """The graph of a file that `write_onnx` wrote, and its metadata."""
    with _well_formed(path):
        file = load_onnx(path)
        untransposed = {node.output[0]: node.input[0] for node in file.graph.node if node.op_type == "Transpose"}
        ends = [untransposed[each.name] for each in file.graph.output]
        return _Export(path, file, None, ends).whole_graph(), {each.key: each.value for each in file.metadata_props}


@contextmanager
def _well_formed(path: Path) -> Iterator[None]:
    with blaming(path):
        try:
            yield
        except (UserError, OSError):
            raise
        except Exception as error:  # what onnx's own tools raise for a graph that breaks its rules has no one class
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise UserError(f"it is not a valid ONNX model ({cause}). Export it again.") from None


class _Export:
    def __init__(self, path: Path, file: ModelProto, size: tuple[int, int] | None, ends: Sequence[str]) -> None:
        self._path, self._file, self._size, self._evaluator = path, file, size, Evaluator(file)
        self._names, self._ends = stored_names(file), ends
        inputs = [each for each in file.graph.input if each.name not in self._evaluator.constants]
        sides = {each.name: [side.dim_value for side in each.type.tensor_type.shape.dim] for each in inputs}
        images = [each for each in inputs if len(sides[each.name]) == 4]
        if len(images) != 1:
            raise UserError("it does not take one picture. Give the model it was made from.")
        image, (batch, channels, height, width) = channels_first(
            file.graph.node, images[0].name, sides.pop(images[0].name)
        )
        if channels not in (0, 1, 3):
            raise UserError("it takes neither an RGB nor a grey picture. Give the model it was made from.")
        self._others = list(sides)
        self._takes_bytes = images[0].type.tensor_type.elem_type == TensorProto.UINT8
        limits.enforce(batch, _LARGEST_BATCH, "its batch", "Export it with a batch of 1.")
        self._batch = batch or 1
        width, height = (width, height) if width and height else size or _USUAL_SIZE
        limits.enforce(max(width, height), limits.INPUT_SIDE, "the input's side", "Export it with a smaller one.")
        for each in (each for each in inputs if each.name in sides):  # Paddle's, which undo the resizing
            dtype = helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
            self._evaluator.constants[each.name] = np.array(
                [(1, 1) if "scale" in each.name else (height, width)], dtype
            )
        self._cut: Cut = cut([node for node in file.graph.node if image not in node.output], image, ends)
        self._translation = Translation(self._evaluator, image, Shape(height, width, channels or 3), self._batch)
        self._preprocessing, self._graph = self._translation.graph(self._cut.body, self._cut.heads)
        for conv in self._graph.convs:
            if not (np.isfinite(conv.weights).all() and np.isfinite(conv.bias_or_zeros).all()):
                raise UserError(f"{conv.name} has NaN or infinite values. Training diverged: use an earlier copy.")
        tail = self._cut.tail
        live, later = (depending_on(tail, self._cut.heads, shapes_too) for shapes_too in (False, True))
        self._decodes = any(node.op_type in _DECODES and node.output[0] in live for node in tail)
        self._decoding = [node for node in tail if node.output[0] in later]
        for node in (node for node in tail if self._decodes and node.output[0] not in later):
            self._evaluator.fold(node)

    def whole_graph(self) -> Graph:
        """The graph with the file's own preprocessing put back, so that it takes what the file takes."""
        model = self._with_file_pixels(Model(self._graph))
        pixels = replace(model.trained_on, channel_order="rgb", input_range=1)
        return taking_rgb(model.graph, pixels)

    def model(self, family: str | None) -> tuple[Model, str]:
        model = next(self._with_heads(), None)
        if model is None:
            raise UserError(
                "it decodes its boxes in a way that our decoder does not reproduce. If it is a YOLO that finds plain "
                "boxes, name its last convolutions in output_nodes=, and give family= and any anchors=."
            )
        if family and model.heads and not self._decodes and FAMILIES[family].coding != model.heads[0].coding:
            raise UserError(f"its heads are not those of family={family}. Remove family=.")
        family = family or self._family_of(model)
        model = self._fed_as(model, family) if family else model
        model = self._with_file_pixels(model)
        checked = "Its decoding is cut off, and ours gives the same boxes." if self._decodes else "It has no decoding."
        notes = (f"Read as family={family}. {checked}",) * bool(family) + tuple(self._translation.notes)
        model = replace(model, notes=notes)
        return (model.resized(*self._size) if self._size else model), family

    def _family_of(self, model: Model) -> str:
        if not model.heads:  # of the raw exports, only YOLOv5's and v7's set the anchors apart in a fifth dimension
            return (
                "yolov5" if any(len(each.type.tensor_type.shape.dim) == 5 for each in self._file.graph.output) else ""
            )
        if model.heads[0].coding == ExpCoding and (self._others or self._path.with_name(PADDLE_CONFIG).exists()):
            return "paddle"
        return next(name for name, family in FAMILIES.items() if family.coding == model.heads[0].coding)

    def _fed_as(self, model: Model, name: str) -> Model:
        family, names = FAMILIES[name], self._names
        resize, pixels = family.resize, family.pixels
        if name == "paddle":
            if not self._path.with_name(PADDLE_CONFIG).is_file():
                raise UserError(f"its mean, deviation and names are in {PADDLE_CONFIG}. Copy that file beside it.")
            names, resize, pixels = read_paddle_config(self._path.with_name(PADDLE_CONFIG))
        if name == "yolox" and _first_filters_norm(model.graph) > _LARGEST_NORM_FOR_BYTES:
            pixels = IMAGENET
        if names and model.heads and len(names) != len(model.classes):
            raise UserError(f"it has {len(model.classes)} classes, and {len(names)} names. Export it again.")
        return replace(model, classes=names or model.classes, resize=resize, padding=family.padding, trained_on=pixels)

    def _with_heads(self) -> Iterator[Model]:
        """Each reading of the last convolutions that the file's own decoding bears out."""
        graph, by_size = self._graph, dict[tuple[int, int], list[str]]()
        for name in graph.outputs:
            by_size.setdefault(graph.shapes[name][:2], []).append(name)
        parts = [by_size[size] for size in sorted(by_size)]
        channels = {tuple(sorted(graph.shapes[name].channels for name in names)) for names in parts}
        if len(channels) > 1 or max(map(len, channels)) > 3:
            raise UserError(_UNKNOWN_HEADS)
        if len(parts[0]) == 1:
            yield from self._with_anchors(parts)
            return
        coding = DistanceCoding if len(parts[0]) == 2 else OffsetCoding
        for order in self._orders(parts):
            box, *_, classes = (graph.shapes[name].channels for name in order[0])
            model = _with_separate_heads(graph, order, coding, classes)
            if coding.allows(box) and (not self._decodes or decodes_alike(self._tail(order), model)):
                yield model

    def _with_file_pixels(self, model: Model) -> Model:
        """Set `trained_on` to the pixels that the file takes, as its preprocessing shows them."""
        pixels = self._preprocessing.pixels(model.trained_on, self._takes_bytes)
        if not self._preprocessing.reverses:
            return replace(model, trained_on=pixels)
        return replace(model, graph=taking_rgb(model.graph, Pixels("bgr")), trained_on=pixels.reversed())

    def _orders(self, parts: Parts) -> list[Parts]:
        """With the box first, and the classes last."""
        if len(parts[0]) == 2:
            return self._orders_of_two(parts)

        def rank(name: str) -> tuple[int, int]:  # YOLOX's box and objectness have one source
            return -len(self._graph.consumers[self._graph[name].inputs[0]]), -self._graph.shapes[name].channels

        order = [sorted(names, key=rank) for names in parts]
        if [self._graph.shapes[name].channels for name in order[0][:2]] != [4, 1]:
            raise UserError(_UNKNOWN_HEADS)
        return [order]

    def _orders_of_two(self, parts: Parts) -> list[Parts]:
        """Order each head's two convolutions as box, then classes. Both orders stand if a decoding can test them."""
        pairs = [sorted(names, key=lambda name: self._graph.shapes[name].channels) for names in parts]
        orders = [pairs, [names[::-1] for names in pairs]]
        if self._decodes:
            return orders
        tensors = dict(zip(self._graph.outputs, self._cut.heads, strict=True))
        squashed = feeding(self._file.graph.node, "Sigmoid")
        channels = {name: self._graph.shapes[name].channels for name in tensors}
        signs: tuple[Callable[[str, str], bool], ...] = (
            lambda box, _: channels[box] % 4 == 0,
            lambda box, classes: tensors[classes] in squashed and tensors[box] not in squashed,
            lambda _, classes: channels[classes] == len(self._names),
            lambda box, _: channels[box] == _USUAL_BOX_CHANNELS,
        )
        for sign in signs:
            if len(agreeing := [order for order in orders if all(sign(*names) for names in order)]) == 1:
                return agreeing
        if self._ends:
            return [parts]
        first, second = (f"{tensors[name]} ({channels[name]} channels)" for name in parts[0])
        raise UserError(
            f"nothing in it tells whether {first} or {second} is the box. Name its last convolutions in "
            "output_nodes=, each box before its classes, or export it with its decoding."
        )

    def _with_anchors(self, parts: Parts) -> Iterator[Model]:
        graph = Graph(self._graph.layers, tuple(name for (name,) in parts))
        if not self._decodes:
            yield Model(graph)
            return
        for count in _ANCHOR_COUNTS:
            fields, rest = divmod(graph.shapes[graph.outputs[0]].channels, count)
            if not rest and fields > BOX_FIELDS:
                heads = (Head(((1, 1),) * count, 1, ExpCoding, (MERGED,)),) * len(parts)
                found = with_anchors_of(
                    tail := self._tail(parts), Model(graph, heads, unnamed_classes(fields - BOX_FIELDS))
                )
                yield from (model for model in found if decodes_alike(tail, model))

    def _tail(self, parts: Parts) -> Tail:
        tensors = dict(zip(self._graph.outputs, self._cut.heads, strict=True))

        def run(logits: Sequence[np.ndarray]) -> list[np.ndarray]:
            values = dict(self._evaluator.constants)
            for output, name in zip(logits, chain(*parts), strict=True):
                values[tensors[name]] = output.transpose(2, 0, 1)[None].repeat(self._batch, axis=0)
            last_reader = {name: node for node in self._decoding for name in node.input}
            outputs = [each.name for each in self._file.graph.output]
            keeps_all = any(node.op_type == "If" for node in self._decoding)
            for node in self._decoding:
                values |= self._evaluator.run(node, values)
                for name in {*node.input} - {*outputs, ""}:
                    if last_reader[name] is node and not keeps_all:
                        del values[name]
            return [values[name][0] if values[name].ndim > 2 else values[name] for name in outputs]

        return run


def _first_filters_norm(graph: Graph) -> float:
    first = next(conv for conv in graph.convs if conv.activation)
    return float(np.median(np.linalg.norm(first.weights.reshape(-1, first.weights.shape[3]), axis=0)))


def _with_separate_heads(graph: Graph, parts: Parts, coding: type[BoxCoding], classes: int) -> Model:
    """The model whose anchor-free heads have an output for each role: the convolutions in `parts`, named for those."""
    roles = separate_roles(coding)
    heads = []
    renamed: dict[str, Conv] = {}
    for number, names in enumerate(parts, 1):
        stride = float(graph.input.shape.width // graph.shapes[names[0]].width)
        heads.append(Head(((stride, stride),), 1.0, coding, roles))
        for role, name in zip(roles, names, strict=True):
            conv = graph[name]
            if (
                not isinstance(conv, Conv)
                or conv.kind != "conv"
                or conv.activation
                or conv.size + conv.stride != (1, 1, 1, 1)
            ):
                raise UserError(_UNKNOWN_HEADS)
            renamed[name] = new_conv(f"head_{number}_{role}", conv.inputs[0], conv.weights, conv.bias_or_zeros)
    # Each stands where its original does, which stays only if a later layer reads it.
    layers: list[Layer] = []
    for layer in graph.layers:
        layers += [layer, renamed[layer.name]] if layer.name in renamed else [layer]
    outputs = tuple(conv.name for conv in renamed.values())
    return Model(Graph(tuple(layers), outputs).without_dead_layers(), tuple(heads), unnamed_classes(classes))
