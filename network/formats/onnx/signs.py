"""What an export shows of its heads apart from its decoding: in its metadata, its names and its layers."""

import re
from collections.abc import Callable

from yolo2dpu.board.model.codings import DistanceCoding
from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS, Description
from yolo2dpu.board.model.tasks import DETECT
from yolo2dpu.network.formats.families import FAMILIES
from yolo2dpu.network.formats.onnx.candidates import Candidate
from yolo2dpu.network.formats.onnx.export import Export
from yolo2dpu.network.graph import Conv

_USUAL_BOX_CHANNELS = 64  # 16 bins for each edge
_BRANCHES = "2", "3", "4"  # Ultralytics' cv2 gives the box, cv3 the classes, and cv4 whatever else there is
_BRANCH = re.compile(r"cv([234])(?:_kpts)?[./]\d")


def likeliest(candidates: list[Candidate], export: Export, family: str | None) -> list[Candidate]:
    """Narrow the candidates by one sign after another, the surest first. A sign that none has is passed over."""
    stated = export.metadata
    signs: tuple[Callable[[Candidate], bool], ...] = (
        lambda each: family is not None and each.head.coding is FAMILIES[family].coding,
        lambda each: each.description.task == stated.task,
        lambda each: _has_keypoint_shape(each.description, stated.keypoint_shape),
        lambda each: _has_ultralytics_names(each, export),
        lambda each: len(each.description.classes) == len(stated.class_names),
        lambda each: OBJECTNESS in each.head.roles and _shares_branch(each, export),
        lambda each: each.description.shapes[0][2] == _USUAL_BOX_CHANNELS,
        lambda each: export.has_named_outputs and _is_in_named_order(each, export),
        lambda each: _has_codings_of(family or distance_family(each.description, export), each),
    )
    for sign in signs:
        candidates = list(filter(sign, candidates)) or candidates
    return candidates


def _has_keypoint_shape(description: Description, shape: tuple[int, ...]) -> bool:
    """Whether a model has `shape`: so many keypoints, of so many channels each."""
    coding = description.heads[0].keypoint_coding
    return coding is not None and shape == (description.keypoint_count, coding.channels_each)


def _has_ultralytics_names(candidate: Candidate, export: Export) -> bool:
    """Whether the file names each of a head's convolutions as Ultralytics names the branch of that role."""
    found = [set(_BRANCH.findall(export.names_of(name))) for name in candidate.layers.values()]
    return candidate.head.coding is DistanceCoding and found == [{branch} for branch in _BRANCHES[: len(found)]]


def _shares_branch(candidate: Candidate, export: Export) -> bool:
    """Whether a candidate's objectness reads the same layer as its box, as YOLOX's does."""
    layers = candidate.layers
    return export.graph[layers[BOX]].inputs == export.graph[layers[OBJECTNESS]].inputs


def _is_in_named_order(candidate: Candidate, export: Export) -> bool:
    """Whether a head's outputs are in the order in which the user named them."""
    places = [export.graph.outputs.index(name) for name in candidate.layers.values()]
    return places == sorted(places)


def _has_codings_of(family: str, candidate: Candidate) -> bool:
    """Whether any keypoints or angle of a candidate are coded as in that family."""
    head = candidate.head
    usual = FAMILIES[family]
    return head.keypoint_coding in (None, *usual.keypoint_codings) and head.angle_coding in (None, usual.angle_coding)


def distance_family(description: Description, export: Export) -> str:
    """The family of a model whose boxes are distances.

    A box without bins is YOLO26's, unless the model is a plain detector with no attention, as YOLOv6 is.
    YOLOv10 differs from YOLO11 in its strided depthwise convolutions.
    """
    has_attention = bool(export.graph.attentions)
    is_plain = description.task == DETECT and not description.heads[0].one_to_one
    if description.shapes[0][2] == 4 and (has_attention or not is_plain):
        return "yolo26"
    if not has_attention:
        return "yolov8"
    return "yolov10" if any(map(_is_strided_depthwise, export.graph.convs)) else "yolo11"


def _is_strided_depthwise(conv: Conv) -> bool:
    """Whether a convolution is depthwise, and makes its input smaller."""
    return conv.kind == "depthwise" and conv.stride != (1, 1)


def stated_one_to_one(candidate: Candidate, export: Export) -> bool | None:
    """Whether the file's names or metadata say that its head is one-to-one, or None if they are silent."""
    if "one2one" in export.names_of(candidate.layers[CLASSES]):
        return True
    return export.metadata.end_to_end
