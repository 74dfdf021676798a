"""What a model finds and which unusual layers it has, in words."""

import re

from yolo2dpu.board.model.description import COEFFICIENTS, Description
from yolo2dpu.board.model.tasks import OBB, POSE, SEGMENT
from yolo2dpu.network.graph import Conv, Graph, Layer, Pool
from yolo2dpu.network.model import Model


def about_model(model: Model) -> list[str]:
    """Sentences on a model's task, its kind of head and any attention. A model with no heads has only the last."""
    sentences = []
    if model.heads:
        task = f"Its task is {model.description.task}: {findings(model.description)}."
        if model.heads[0].one_to_one:
            sentences.append(f"{task} Its heads are one-to-one, so no box is suppressed.")
        elif model.heads[0].voting:
            sentences.append(f"{task} Its heads are one-to-many, so overlapping boxes are merged by box voting.")
        else:
            sentences.append(f"{task} Its heads are one-to-many, so overlapping boxes are suppressed.")
    return sentences + _about_attention(model.graph)


def findings(description: Description) -> str:
    """What a model with heads gives for each object."""
    if description.task == POSE:
        return f"boxes with {description.keypoint_count} keypoints"
    if description.task == SEGMENT:
        return f"boxes with masks, from {description.fields(0)[COEFFICIENTS].stop} prototypes"
    return "rotated boxes" if description.task == OBB else "boxes"


def _about_attention(graph: Graph) -> list[str]:
    """A sentence on how many heads of attention a graph has, and among how many pixels, or none if it has none."""
    shapes = [graph.shapes[layer.name] for layer in graph.attentions]
    if not shapes:
        return []
    grids = dict.fromkeys(f"{shape.width}x{shape.height}" for shape in shapes)
    return [f"It has {len(shapes)} head(s) of attention, among {' or '.join(grids)} pixels."]


def kind_of(layer: Layer) -> str:
    """A layer's kind for a table, such as depthwise, max-pool or depth-to-space."""
    if isinstance(layer, Conv):
        return layer.kind
    if isinstance(layer, Pool):
        return f"{layer.kind}-pool"
    return "-".join(re.findall("[A-Z][a-z]*", type(layer).__name__)).lower()
