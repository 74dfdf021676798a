"""What the last convolutions of an ONNX export mean.

Those of one grid size make a head. One convolution is a head with anchors, two are YOLOv8's box and classes, and three
are YOLOX's box, objectness and classes. Where the file has its own decoding, that has the last word.
"""

from collections.abc import Callable, Iterator
from itertools import chain

from yolo2dpu.board.model.codings import BoxCoding, DistanceCoding, ExpCoding, OffsetCoding
from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES, MERGED, Head, separate_roles
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.onnx.cutting import feeding
from yolo2dpu.network.formats.onnx.anchors import decodes_alike, with_anchors_of
from yolo2dpu.network.formats.onnx.export import Export
from yolo2dpu.network.graph import Conv, Graph, Layer, new_conv
from yolo2dpu.network.model import Model, unnamed_classes

_ANCHOR_COUNTS = 3, 1, 2, 4, 5, 6, 7, 8, 9  # in a head, the likeliest first
_USUAL_BOX_CHANNELS = 64  # 16 bins for each edge
_UNKNOWN_HEADS = (
    "its last convolutions are not those of YOLOv3 to v8 or YOLOX. "
    "Name them in output_nodes=, each box before its classes."
)

_Groups = list[list[str]]  # for each head, the names of the layers that are its outputs


def with_heads(export: Export) -> Model:
    """The export's graph as a model with heads, the coarsest first, and placeholders for the names of its classes.

    Heads with anchors are left out if the file has no decoding, since only that holds the anchors.
    """
    groups = _grouped_by_grid(export.graph)
    match len(groups[0]):
        case 1:
            models = _with_anchors(export, [name for (name,) in groups])
        case 2:
            models = _without_anchors(export, _orders_of_two(export, groups), DistanceCoding)
        case _:
            models = _without_anchors(export, [_order_of_three(export.graph, groups)], OffsetCoding)
    model = next(models, None)
    if model is None:
        raise UserError(
            "it decodes its boxes in a way that our decoder does not reproduce. If it is a YOLO that finds plain "
            "boxes, name its last convolutions in output_nodes=, and give family= and any anchors=."
        )
    return model


def _grouped_by_grid(graph: Graph) -> _Groups:
    """Group the outputs by their rows and columns, coarsest first. All groups must be alike, and of three at most."""
    by_grid: dict[tuple[int, int], list[str]] = {}
    for name in graph.outputs:
        by_grid.setdefault(graph.shapes[name][:2], []).append(name)
    groups = [by_grid[grid] for grid in sorted(by_grid)]
    channels = {tuple(sorted(graph.shapes[name].channels for name in names)) for names in groups}
    if len(channels) > 1 or len(groups[0]) > 3:
        raise UserError(_UNKNOWN_HEADS)
    return groups


def _with_anchors(export: Export, outputs: list[str]) -> Iterator[Model]:
    """Yield each model with one merged output for a head that decodes as the file does, trying each count of anchors.

    A file that has no decoding gives one model, with no heads.
    """
    graph = Graph(export.graph.layers, tuple(outputs))
    if not export.decodes:
        yield Model(graph)
        return
    tail = export.tail(outputs)
    for count in _ANCHOR_COUNTS:
        fields, rest = divmod(graph.shapes[outputs[0]].channels, count)
        if rest or fields <= FIELDS_BEFORE_CLASSES:
            continue
        placeholder = Head(((1, 1),) * count, 1, ExpCoding, (MERGED,))
        guess = Model(graph, (placeholder,) * len(outputs), unnamed_classes(fields - FIELDS_BEFORE_CLASSES))
        yield from (model for model in with_anchors_of(tail, guess) if decodes_alike(tail, model))


def _without_anchors(export: Export, orders: list[_Groups], coding: type[BoxCoding]) -> Iterator[Model]:
    """Yield the anchor-free model for each order of the outputs that `coding` allows and any decoding bears out."""
    for groups in orders:
        model = _with_separate_outputs(export.graph, groups, coding)
        if not coding.allows(export.graph.shapes[groups[0][0]].channels):
            continue
        if not export.decodes or decodes_alike(export.tail(list(chain(*groups))), model):
            yield model


def _order_of_three(graph: Graph, groups: _Groups) -> _Groups:
    """Order each of YOLOX's heads as box, objectness, classes. The first two read one layer, and the box is wider."""

    def rank(name: str) -> tuple[int, int]:
        """A key that sorts first the layers whose input has most readers, and among those the wider."""
        siblings = graph.consumers[graph[name].inputs[0]]
        return -len(siblings), -graph.shapes[name].channels

    ordered = [sorted(names, key=rank) for names in groups]
    if [graph.shapes[name].channels for name in ordered[0][:2]] != [4, 1]:
        raise UserError(_UNKNOWN_HEADS)
    return ordered


def _orders_of_two(export: Export, groups: _Groups) -> list[_Groups]:
    """The ways to order each head's two convolutions as box, then classes.

    Both stand if the file's decoding can test them. Otherwise the first sign that tells them apart decides, or else
    the order in which the user named them.
    """
    channels = {name: export.graph.shapes[name].channels for name in export.graph.outputs}
    narrower_first = [sorted(names, key=channels.__getitem__) for names in groups]
    orders = [narrower_first, [names[::-1] for names in narrower_first]]
    if export.decodes:
        return orders
    before_sigmoid = feeding(export.file.graph.node, "Sigmoid")
    has_sigmoid = {name: tensor in before_sigmoid for name, tensor in export.tensors.items()}
    signs: tuple[Callable[[str, str], bool], ...] = (
        lambda box, classes: channels[box] % 4 == 0,
        lambda box, classes: has_sigmoid[classes] and not has_sigmoid[box],
        lambda box, classes: channels[classes] == len(export.class_names),
        lambda box, classes: channels[box] == _USUAL_BOX_CHANNELS,
    )
    for sign in signs:
        agreeing = [order for order in orders if all(sign(*names) for names in order)]
        if len(agreeing) == 1:
            return agreeing
    if export.has_named_outputs:
        return [groups]
    either = " or ".join(f"{export.tensors[name]} ({channels[name]} channels)" for name in groups[0])
    raise UserError(
        f"nothing in it tells whether {either} is the box. Name its last convolutions in "
        "output_nodes=, each box before its classes, or export it with its decoding."
    )


def _with_separate_outputs(graph: Graph, groups: _Groups, coding: type[BoxCoding]) -> Model:
    """The model whose anchor-free heads have an output for each role: the convolutions in `groups`, named for those."""
    roles = separate_roles(coding)
    heads = []
    renamed: dict[str, Conv] = {}
    for number, names in enumerate(groups, 1):
        stride = float(graph.input.shape.width // graph.shapes[names[0]].width)
        heads.append(Head(((stride, stride),), 1.0, coding, roles))
        for role, name in zip(roles, names, strict=True):
            conv = _as_final_conv(graph[name])
            renamed[name] = new_conv(f"head_{number}_{role}", conv.inputs[0], conv.weights, conv.bias_or_zeros)
    # Each stands where its original does, which stays only if a later layer reads it.
    layers: list[Layer] = []
    for layer in graph.layers:
        layers += [layer, renamed[layer.name]] if layer.name in renamed else [layer]
    outputs = tuple(conv.name for conv in renamed.values())
    classes = unnamed_classes(graph.shapes[groups[0][-1]].channels)
    return Model(Graph(tuple(layers), outputs).without_dead_layers(), tuple(heads), classes)


def _as_final_conv(layer: Layer) -> Conv:
    """The layer, which is refused unless it is an ordinary 1x1 convolution with no activation."""
    if not isinstance(layer, Conv) or layer.kind != "conv" or layer.activation:
        raise UserError(_UNKNOWN_HEADS)
    if not layer.size == layer.stride == (1, 1):
        raise UserError(_UNKNOWN_HEADS)
    return layer
