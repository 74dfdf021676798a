"""What a model's outputs mean: their anchors and classes, from a cfg or from anchors= and masks=."""

from dataclasses import replace
from pathlib import Path

from yolo2dpu.board.model.description import BOX_FIELDS, MERGED, Head
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.anchors import Anchor, GivenAnchors, Mask
from yolo2dpu.network.formats.darknet.reader import Architecture
from yolo2dpu.network.formats.families import Family
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model, check_size


def _signature(graph: Graph, name: str) -> tuple[int, int]:
    """An output's stride and channels."""
    return graph.input.shape.width // graph.shapes[name].width, graph.shapes[name].channels


def _listed(graph: Graph) -> str:
    return ", ".join("{1} channels at stride {0}".format(*_signature(graph, name)) for name in graph.outputs)


def class_count(model: Model) -> int:
    """How many classes a model's heads have. With anchors, the channels tell even before the model has names."""
    head = model.heads[0]
    if not head.coding.has_anchors:
        return len(model.classes)
    return model.description.shapes[0][2] // len(head.anchors) - BOX_FIELDS


def with_heads_of(model: Model, architecture: Architecture, path: Path) -> Model:
    """Outputs are matched to [yolo] sections by their strides, since exporters reorder them."""
    graph, plan = model.graph, architecture.graph
    check_size(graph.layers, graph.input.shape.width, graph.input.shape.height)
    order = [_signature(plan, name) for name in plan.outputs]
    if sorted(_signature(graph, name) for name in graph.outputs) != sorted(order):
        raise UserError(
            f"{path} has outputs of {_listed(graph)}, but {architecture.source} describes {_listed(plan)} "
            f"(anchors x ({BOX_FIELDS} + classes)). Give the cfg that the model was made from, or anchors= in "
            "place of cfg=."
        )
    outputs = sorted(graph.outputs, key=lambda name: order.index(_signature(graph, name)))
    return replace(
        model, graph=Graph(graph.layers, tuple(outputs)), heads=tuple(architecture.heads), resize=architecture.resize
    )


def with_given_anchors(
    model: Model, given: GivenAnchors, architecture: Architecture | None, path: Path, family: Family
) -> Model:
    """A model that has heads already keeps whatever of them is not given. Any other gets those of `family`."""
    coding = model.heads[0].coding if model.heads else family.coding
    if not coding.has_anchors:
        raise UserError(f"{path} has no use for anchors. Remove anchors=.")
    graph = model.graph
    check_size(graph.layers, graph.input.shape.width, graph.input.shape.height)
    coarsest_first = sorted(graph.outputs, key=lambda name: -_signature(graph, name)[0])
    anchors = architecture.anchors if architecture and given.anchors is None else given.read_anchors()
    warnings = _check_units(anchors, given, graph, coarsest_first[0]) if given.anchors else []
    masks = given.read_masks(len(anchors))
    if not masks and architecture and len(anchors) == len(architecture.anchors):
        masks = [architecture.masks[graph.outputs.index(name)] for name in coarsest_first]
    masks = masks or _equal_shares(anchors, len(graph.outputs), given.source)
    spelt = "/".join(",".join(map(str, mask)) for mask in masks)
    classes = {
        graph.shapes[name].channels / len(mask) - BOX_FIELDS for name, mask in zip(coarsest_first, masks, strict=False)
    }
    allowed = {architecture.class_count} if architecture else {count for count in classes if count.is_integer()}
    if len(masks) != len(graph.outputs) or len(classes) > 1 or classes != allowed or min(classes) < 1:
        raise UserError(
            f"{path} has outputs of {_listed(graph)}, which {len(anchors)} anchors shared as {spelt} do not fit: each "
            f"needs anchors x ({BOX_FIELDS} + classes) channels. Check anchors= and masks=."
        )
    chosen = {name: tuple(anchors[index] for index in mask) for name, mask in zip(coarsest_first, masks, strict=True)}
    if model.heads:
        heads = [head._replace(anchors=chosen[name]) for name, head in zip(graph.outputs, model.heads, strict=True)]
    else:
        graph = Graph(graph.layers, tuple(coarsest_first))
        heads = [Head(chosen[name], family.scale_x_y, coding, (MERGED,)) for name in coarsest_first]
    note = f"Shared {len(anchors)} anchors as masks={spelt}, coarsest head first, for {min(classes):.0f} class(es)."
    return replace(model.with_graph(graph, note), heads=tuple(heads), warnings=(*model.warnings, *warnings))


def _equal_shares(anchors: list[Anchor], heads: int, source: str) -> list[Mask]:
    """Neighbours stay together and in order, since the ports list their heads in either direction."""
    share, rest = divmod(len(anchors), heads)
    if rest:
        raise UserError(f"{source} has {len(anchors)} anchors, which {heads} heads cannot share equally. Add masks=.")
    shares: list[Mask] = [range(start, start + share) for start in range(0, len(anchors), share)]
    return sorted(shares, key=lambda mask: sum(anchors[index][0] * anchors[index][1] for index in mask))[::-1]


def _check_units(anchors: list[Anchor], given: GivenAnchors, graph: Graph, coarsest: str) -> list[str]:
    """Some ports keep anchors as fractions of the picture or in grid cells. Returns warnings."""
    sides = [side for anchor in anchors for side in anchor]
    found = f"{given.source} has no side above {max(sides):g}, so its anchors"
    if max(sides) <= 1.5:
        raise UserError(f"{found} are fractions of the picture. Multiply them by the size that it was trained at.")
    if max(sides) > max(_signature(graph, coarsest)[0], *graph.shapes[coarsest][:2]):
        return []
    doubt = f"{found} seem to be in grid cells, not pixels. If so, multiply each by the stride of its head."
    if not given.forced:
        raise UserError(f"{doubt} To go on regardless, add force=yes.")
    return [doubt]
