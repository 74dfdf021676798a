"""What a model's outputs mean: their anchors and classes, from a cfg or from anchors= and masks=."""

from dataclasses import replace
from pathlib import Path

from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES, MERGED, Head
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting
from yolo2dpu.network.formats.anchors import Anchor, GivenAnchors, Mask
from yolo2dpu.network.formats.darknet.architecture import Architecture
from yolo2dpu.network.formats.families import Family
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model, check_size

_LARGEST_FRACTION = 1.5  # an anchor may be somewhat larger than the picture


def _stride(graph: Graph, name: str) -> int:
    """How many input pixels wide the cells of a layer's result are."""
    return graph.input.shape.width // graph.shapes[name].width


def _signature(graph: Graph, name: str) -> tuple[int, int]:
    """An output's stride and channels, by which it is recognised in another graph."""
    return _stride(graph, name), graph.shapes[name].channels


def _listed(graph: Graph) -> str:
    """The channels and strides of a graph's outputs, as text for a message."""
    signatures = [_signature(graph, name) for name in graph.outputs]
    return ", ".join(f"{channels} channels at stride {stride}" for stride, channels in signatures)


def class_count(model: Model) -> int:
    """How many classes a model's heads have. With anchors, the channels tell even before the model has names."""
    head = model.heads[0]
    if not head.coding.has_anchors:
        return len(model.classes)
    channels = model.graph.shapes[model.graph.outputs[0]].channels
    return channels // len(head.anchors) - FIELDS_BEFORE_CLASSES


def with_heads_of(model: Model, architecture: Architecture, path: Path) -> Model:
    """Give the model that was read from `path` the heads and the resizing of a cfg.

    Its outputs are put in the order of the [yolo] sections, by their strides, since exporters reorder them.
    """
    graph = model.graph
    described = architecture.graph
    check_size(graph.layers, graph.input.shape.width, graph.input.shape.height)
    order = [_signature(described, name) for name in described.outputs]
    if sorted(_signature(graph, name) for name in graph.outputs) != sorted(order):
        raise UserError(
            f"{path} has outputs of {_listed(graph)}, but {architecture.source} describes {_listed(described)} "
            f"(anchors x ({FIELDS_BEFORE_CLASSES} + classes)). Give the cfg that the model was made from, "
            f"or {setting('anchors')} in place of {setting('cfg')}."
        )
    outputs = sorted(graph.outputs, key=lambda name: order.index(_signature(graph, name)))
    graph = Graph(graph.layers, tuple(outputs))
    return replace(model, graph=graph, heads=tuple(architecture.heads), resize=architecture.resize)


def with_given_anchors(
    model: Model, given: GivenAnchors, architecture: Architecture | None, path: Path, family: Family
) -> Model:
    """Give the model that was read from `path` the anchors that anchors= and masks= choose, and a note of them.

    A model that has heads already keeps the rest of them. Any other gets the box coding of `family`.
    """
    coding = model.heads[0].coding if model.heads else family.coding
    if not coding.has_anchors:
        raise UserError(f"{path} has no use for anchors. Remove anchors=.")
    graph = model.graph
    check_size(graph.layers, graph.input.shape.width, graph.input.shape.height)
    coarsest_first = sorted(graph.outputs, key=lambda name: -_stride(graph, name))
    anchors = architecture.anchors if architecture and given.anchors is None else given.read_anchors()
    warnings = _check_units(anchors, given, graph, coarsest_first[0]) if given.anchors else []

    masks = given.read_masks(len(anchors))
    if not masks and architecture and len(anchors) == len(architecture.anchors):
        masks = [architecture.masks[graph.outputs.index(name)] for name in coarsest_first]
    masks = masks or _equal_shares(anchors, len(graph.outputs), given.source)
    spelt = "/".join(",".join(map(str, mask)) for mask in masks)
    classes = _implied_classes([graph.shapes[name].channels for name in coarsest_first], masks)
    if classes is None or (architecture and classes != architecture.class_count):
        raise UserError(
            f"{path} has outputs of {_listed(graph)}, which {len(anchors)} anchors shared as {spelt} do not fit: each "
            f"needs anchors x ({FIELDS_BEFORE_CLASSES} + classes) channels. "
            f"Check {setting('anchors')} and {setting('masks')}."
        )

    chosen = {name: tuple(anchors[index] for index in mask) for name, mask in zip(coarsest_first, masks, strict=True)}
    if model.heads:
        heads = [head._replace(anchors=chosen[name]) for name, head in zip(graph.outputs, model.heads, strict=True)]
    else:
        graph = Graph(graph.layers, tuple(coarsest_first))
        heads = [Head(chosen[name], family.scale_x_y, coding, (MERGED,)) for name in coarsest_first]
    note = f"Shared {len(anchors)} anchors as {setting('masks', spelt)}, coarsest head first, for {classes} class(es)."
    return replace(model.with_graph(graph, note), heads=tuple(heads), warnings=(*model.warnings, *warnings))


def _implied_classes(channels: list[int], masks: list[Mask]) -> int | None:
    """How many classes there are if outputs of so many channels have those masks, or None if no one count suits all."""
    if len(masks) != len(channels):
        return None
    counts = {count / len(mask) - FIELDS_BEFORE_CLASSES for count, mask in zip(channels, masks, strict=True)}
    classes = counts.pop()
    if counts or classes < 1 or not classes.is_integer():
        return None
    return int(classes)


def _equal_shares(anchors: list[Anchor], heads: int, source: str) -> list[Mask]:
    """Share the anchors equally among so many heads, and give the masks with the largest anchors first.

    Neighbours stay together and in order, since the ports list their heads in either direction.
    """
    share, rest = divmod(len(anchors), heads)
    if rest:
        raise UserError(
            f"{source} has {len(anchors)} anchors, which {heads} heads cannot share equally. Add {setting('masks')}."
        )
    shares: list[Mask] = [range(start, start + share) for start in range(0, len(anchors), share)]
    return sorted(shares, key=lambda mask: sum(anchors[index][0] * anchors[index][1] for index in mask))[::-1]


def _check_units(anchors: list[Anchor], given: GivenAnchors, graph: Graph, coarsest: str) -> list[str]:
    """Refuse anchors that are fractions of the picture or seem to be in grid cells, as some ports keep them.

    With force=yes, grid cells give a warning instead. The warnings are returned.
    """
    largest = max(side for anchor in anchors for side in anchor)
    found = f"{given.source} has no side above {largest:g}, so its anchors"
    if largest <= _LARGEST_FRACTION:
        raise UserError(f"{found} are fractions of the picture. Multiply them by the size that it was trained at.")
    rows, columns, _ = graph.shapes[coarsest]
    if largest > max(_stride(graph, coarsest), rows, columns):
        return []
    doubt = f"{found} seem to be in grid cells, not pixels. If so, multiply each by the stride of its head."
    if not given.forced:
        raise UserError(f"{doubt} To go on regardless, add force=yes.")
    return [doubt]
