"""Every way in which an export's last convolutions could be anchor-free heads, going by their channels alone."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from yolo2dpu.board.model.angles import ANGLE_CODINGS
from yolo2dpu.board.model.codings import DistanceCoding, OffsetCoding
from yolo2dpu.board.model.description import ANGLE, CLASSES, COEFFICIENTS, KEYPOINTS, Description, Head, separate_roles
from yolo2dpu.network.formats.families import FAMILIES
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model, unnamed_classes

Groups = list[list[str]]  # for each head, the names of the layers that are its outputs

_KEYPOINT_CODINGS = (*FAMILIES["yolov8"].keypoint_codings, *FAMILIES["yolo26"].keypoint_codings)


class Candidate(NamedTuple):
    """One meaning of the last convolutions. `outputs` has the names of their layers, in the description's order."""

    description: Description
    outputs: tuple[str, ...]

    @property
    def head(self) -> Head:
        """The first head. The others differ only in their strides."""
        return self.description.heads[0]

    @property
    def layers(self) -> dict[str, str]:
        """The name of the first head's layer of each role."""
        return dict(zip(self.head.roles, self.outputs, strict=False))


def candidates(graph: Graph, groups: Groups, prototypes: str | None) -> Iterator[Candidate]:
    """Yield each order of the heads' convolutions with each set of roles and codings that their channels allow."""

    def channels(name: str) -> int:
        """How many channels a layer has."""
        return graph.shapes[name].channels

    # Sorting lines the heads up with each other. Layers of equal width stay in the file's order.
    groups = [sorted(names, key=channels) for names in groups]
    strides = [float(graph.input.shape.width // graph.shapes[names[0]].width) for names in groups]
    for order in permutations(range(len(groups[0]))):
        outputs = [names[index] for names in groups for index in order]
        widths = list(map(channels, outputs[: len(order)]))
        if prototypes:
            outputs.append(prototypes)
        for head in _heads_for(widths, channels(prototypes) if prototypes else 0):
            heads = tuple(head._replace(anchors=((stride, stride),)) for stride in strides)
            classes = unnamed_classes(widths[head.roles.index(CLASSES)])
            model = Model(Graph(graph.layers, tuple(outputs)), heads, classes)
            yield Candidate(model.description, tuple(outputs))


def _heads_for(widths: list[int], prototypes: int) -> list[Head]:
    """The heads, without anchors, whose outputs could have those channels, beside so many prototypes."""
    if not DistanceCoding.allows(widths[0]):
        return []
    plain = Head((), 1.0, DistanceCoding, separate_roles(DistanceCoding))
    if prototypes:
        return [plain._replace(roles=(*plain.roles, COEFFICIENTS))] if widths[2:] == [prototypes] else []
    if len(widths) == 2:
        return [plain]
    heads = []
    if widths[:2] == [4, 1]:
        heads.append(Head((), 1.0, OffsetCoding, separate_roles(OffsetCoding)))
    if widths[2] == 1:
        heads += [plain._replace(roles=(*plain.roles, ANGLE), angle_coding=each) for each in ANGLE_CODINGS.values()]
    pose = plain._replace(roles=(*plain.roles, KEYPOINTS))
    return heads + [pose._replace(keypoint_coding=each) for each in _KEYPOINT_CODINGS if each.allows(widths[2])]
