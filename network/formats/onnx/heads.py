"""What the last convolutions of an ONNX export mean.

Those of one grid size make a head. One convolution is a head with anchors. Two are a box and classes, and a third is
an objectness, keypoints, mask coefficients or an angle. Where the file has its own decoding, that has the last word.
"""

from collections.abc import Iterator
from typing import NamedTuple

from yolo2dpu.board.model.codings import DistanceCoding, ExpCoding
from yolo2dpu.board.model.description import ANGLE, BOX, FIELDS_BEFORE_CLASSES, KEYPOINTS, MERGED, Head
from yolo2dpu.board.model.tasks import DETECT, POSE
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.onnx.anchors import decodes_alike, with_anchors_of
from yolo2dpu.network.formats.onnx.candidates import Candidate, Groups, candidates
from yolo2dpu.network.formats.onnx.decoding import Agreement, DecodingCheck, keeps_duplicates
from yolo2dpu.network.formats.onnx.export import Export
from yolo2dpu.network.formats.onnx.signs import likeliest, stated_one_to_one
from yolo2dpu.network.graph import Conv, Graph, Layer, new_conv
from yolo2dpu.network.model import Model, unnamed_classes

_ANCHOR_COUNTS = 3, 1, 2, 4, 5, 6, 7, 8, 9  # in a head, the likeliest first
_HOW_TO_NAME = "each box before its classes, then any keypoints, coefficients or angle"
_UNKNOWN_HEADS = (
    "its last convolutions are not those of YOLOv3 to v8, YOLOv10, YOLO11, YOLO26 or YOLOX. "
    f"Name them in output_nodes=, {_HOW_TO_NAME}."
)
_OTHER_DECODING = (
    "it decodes its {} in a way that our decoder does not reproduce. If it is a YOLO that finds plain "
    "boxes, name its last convolutions in output_nodes=, and give family= and any anchors=."
)
_UNCHECKED = Agreement(frozenset(), selects=False)


class Reading(NamedTuple):
    """An export as a model with heads, and how much of our decoding the file bears out."""

    model: Model
    checks_boxes: bool
    assumed: str | None = None  # the role, if any, whose coding is its family's because the file gives it raw


def read_heads(export: Export, family: str | None) -> Reading:
    """The export's graph as a model with heads, the coarsest first, and placeholders for the names of its classes.

    Heads with anchors are left out if the file has no decoding, since only that holds the anchors.
    """
    groups, prototypes = _grouped_by_grid(export.graph)
    if len(groups[0]) > 1:
        return _without_anchors(export, list(candidates(export.graph, groups, prototypes)), family)
    model = next(_with_anchors(export, [name for (name,) in groups]), None)
    if model is None:
        raise UserError(_OTHER_DECODING.format("boxes"))
    return Reading(model, export.decodes)


def _grouped_by_grid(graph: Graph) -> tuple[Groups, str | None]:
    """Group the outputs by their rows and columns, coarsest first. All groups must be alike, and of three at most.

    Returns the groups, and the prototypes: an output that is alone on a finer grid than heads of three.
    """
    by_grid: dict[tuple[int, int], list[str]] = {}
    for name in graph.outputs:
        by_grid.setdefault(graph.shapes[name][:2], []).append(name)
    groups = [by_grid[grid] for grid in sorted(by_grid)]
    prototypes = None
    if len(groups[0]) == 3 and len(groups[-1]) == 1:
        (prototypes,) = groups.pop()
    channels = {tuple(sorted(graph.shapes[name].channels for name in names)) for names in groups}
    if len(channels) > 1 or len(groups[0]) > 3:
        raise UserError(_UNKNOWN_HEADS)
    return groups, prototypes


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


def _without_anchors(export: Export, possible: list[Candidate], family: str | None) -> Reading:
    """Choose among the candidates: by what the file computes from each convolution, and then by any other signs."""
    if export.metadata.task:  # the user may still cut it down to its boxes
        possible = [each for each in possible if each.description.task in (DETECT, export.metadata.task)]
    if not possible:
        raise UserError(_UNKNOWN_HEADS)
    agreements = _agreements(export, possible)
    if not agreements:
        raise UserError(_OTHER_DECODING.format("boxes" if len(possible[0].head.roles) == 2 else "heads"))
    most = max(len(agreement.decoded) for agreement in agreements.values())
    most_decoded = [each for each, agreement in agreements.items() if len(agreement.decoded) == most]
    best = likeliest(most_decoded, export, family)
    if len(best) > 1:
        raise _cannot_tell(export, best)
    (chosen,) = best
    agreement = agreements[chosen]
    model = _as_model(export.graph, chosen, _is_one_to_one(export, chosen, agreement))
    return Reading(model, BOX in agreement.decoded, _assumed_role(chosen.head, agreement))


def _assumed_role(head: Head, agreement: Agreement) -> str | None:
    """A head's keypoints or angle, if the file's decoding does not show how that role is coded."""
    if KEYPOINTS in head.roles and KEYPOINTS not in agreement.decoded:
        return KEYPOINTS
    # A rotated box's centre depends on its angle, so a decoded box shows the angle's coding too.
    if ANGLE in head.roles and agreement.decoded.isdisjoint((ANGLE, BOX)):
        return ANGLE
    return None


def _agreements(export: Export, possible: list[Candidate]) -> dict[Candidate, Agreement]:
    """The candidates that the file's outputs agree with. If it has no decoding and none does, all stand."""
    unchecked = dict.fromkeys(possible, _UNCHECKED)
    if not export.can_run_tail:
        return unchecked
    checks: dict[tuple[tuple[str, ...], ...], DecodingCheck] = {}
    agreements = {}
    for each in possible:
        scene = each.outputs, each.head.roles[:2]  # all that a scene depends on
        if scene not in checks:
            checks[scene] = DecodingCheck(export.tail(each.outputs), each.description)
        agreement = checks[scene].agreement(each.description)
        if agreement and not _overlooks_decoding(export, each, agreement):
            agreements[each] = agreement
    return agreements if agreements or export.decodes else unchecked


def _overlooks_decoding(export: Export, candidate: Candidate, agreement: Agreement) -> bool:
    """Whether a candidate agrees only because raw logits are among the outputs, where that proves too little.

    A file may give its raw boxes beside another decoding of them. And raw channels beside decoded boxes could be
    anything, unless the metadata calls them keypoints.
    """
    if BOX not in agreement.decoded:
        return export.decodes_layer(candidate.layers[BOX])
    has_raw_keypoints = KEYPOINTS in candidate.head.roles and KEYPOINTS not in agreement.decoded
    return has_raw_keypoints and export.metadata.task != POSE


def _cannot_tell(export: Export, rivals: list[Candidate]) -> UserError:
    """The error for a file that leaves several candidates open."""
    if len({each.outputs for each in rivals}) == 1:
        return UserError(
            "nothing in it tells whether each keypoint has 2 channels or 3. Export it with its decoding, or with "
            "kpt_shape in its metadata."
        )
    role = next(role for role in rivals[0].head.roles if len({each.layers.get(role) for each in rivals}) > 1)
    names = dict.fromkeys(each.layers[role] for each in rivals if role in each.layers)
    either = " or ".join(f"{export.tensors[name]} ({export.graph.shapes[name].channels} channels)" for name in names)
    return UserError(
        f"nothing in it tells whether {either} is the {role}. Name its last convolutions in "
        f"output_nodes=, {_HOW_TO_NAME}, or export it with its decoding."
    )


def _is_one_to_one(export: Export, chosen: Candidate, agreement: Agreement) -> bool:
    """Whether the head needs no suppression: as the file states, or else if it selects its best boxes without any."""
    if chosen.head.coding is not DistanceCoding:
        return False
    stated = stated_one_to_one(chosen, export)
    if stated is not None:
        return stated
    return agreement.selects and keeps_duplicates(export.tail(chosen.outputs), chosen.description)


def _as_model(graph: Graph, chosen: Candidate, one_to_one: bool) -> Model:
    """The model that a candidate describes, with the heads' convolutions named for their roles."""
    description = chosen.description
    renamed: dict[str, Conv] = {}
    for index, head in enumerate(description.heads):
        for role, output in zip(head.roles, description.outputs_of(index), strict=True):
            conv = _as_final_conv(graph[chosen.outputs[output]])
            renamed[conv.name] = new_conv(f"head_{index + 1}_{role}", conv.inputs[0], conv.weights, conv.bias_or_zeros)
    # Each stands where its original does, which stays only if a later layer reads it.
    layers: list[Layer] = []
    for layer in graph.layers:
        layers += [layer, renamed[layer.name]] if layer.name in renamed else [layer]
    outputs = tuple(renamed[name].name if name in renamed else name for name in chosen.outputs)
    heads = tuple(head._replace(one_to_one=one_to_one) for head in description.heads)
    return Model(Graph(tuple(layers), outputs).without_dead_layers(), heads, description.classes)


def _as_final_conv(layer: Layer) -> Conv:
    """The layer, which is refused unless it is an ordinary 1x1 convolution with no activation."""
    if not isinstance(layer, Conv) or layer.kind != "conv" or layer.activation:
        raise UserError(_UNKNOWN_HEADS)
    if not layer.size == layer.stride == (1, 1):
        raise UserError(_UNKNOWN_HEADS)
    return layer
