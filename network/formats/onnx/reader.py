"""An exported YOLO as a model: its graph and heads, its family, and the preprocessing that the family implies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolo2dpu.board.model.codings import DistanceCoding, ExpCoding
from yolo2dpu.board.model.description import ANGLE, KEYPOINTS
from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.board.model.tasks import DETECT, OBB, POSE, SEGMENT
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.network.formats.families import FAMILIES, IMAGENET
from yolo2dpu.network.formats.model_files import PADDLE_CONFIG
from yolo2dpu.network.formats.onnx.companions import read_paddle_config
from yolo2dpu.network.formats.onnx.export import Export
from yolo2dpu.network.formats.onnx.heads import Reading, read_heads
from yolo2dpu.network.formats.onnx.loading import load_onnx
from yolo2dpu.network.formats.onnx.picture import declared_sides
from yolo2dpu.network.formats.onnx.refusing import refusing_other_models
from yolo2dpu.network.formats.onnx.signs import distance_family
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.pixels import Pixels, taking_rgb

# YOLOX took normalised pixels before 0.1.1, as some ports still do. Nano's filters are then 1.1, and else 0.03.
_LARGEST_NORM_FOR_BYTES = 0.25
_RESULTS = {DETECT: "boxes", POSE: "boxes and keypoints", SEGMENT: "boxes and masks", OBB: "rotated boxes"}
_CODED = {KEYPOINTS: "keypoints", ANGLE: "angles"}


def read_onnx(
    path: Path, size: Size | None, family: str | None, output_nodes: Sequence[str]
) -> tuple[Model, str | None]:
    """Read another tool's ONNX export as far as its last convolutions, or the nodes named in `output_nodes`.

    Returns the model and its family: the one given, or else the one that the file shows, if any.
    A file that does not hold its anchors gives a model with no heads.
    """
    with _well_formed(path):
        file = load_onnx(path)
        with refusing_other_models(file, bool(output_nodes)):
            export = Export(file, size, output_nodes)
            reading = read_heads(export, family)
        model = reading.model
        if family and model.heads and not export.decodes and FAMILIES[family].coding != model.heads[0].coding:
            raise UserError(f"its heads are not those of family={family}. Remove family=.")
        family = family or _family_of(model, export, path)
        notes = export.notes
        if family:
            model = _as_member_of(family, model, export, path)
            notes = _recognition(reading, family), *notes
        model = replace(_with_file_pixels(model, export), notes=notes)
        if size:
            model = model.resized(*size)
        return model, family


def read_own_onnx(path: Path) -> tuple[Graph, dict[str, str]]:
    """Read the graph and the metadata of a file that `write_onnx` wrote. The graph takes what the file takes."""
    with _well_formed(path):
        file = load_onnx(path)
        untransposed = {node.output[0]: node.input[0] for node in file.graph.node if node.op_type == "Transpose"}
        export = Export(file, None, [untransposed[each.name] for each in file.graph.output])
        # First layers that were taken for the file's preprocessing are put back.
        model = _with_file_pixels(Model(export.graph), export)
        graph = taking_rgb(model.graph, replace(model.trained_on, channel_order="rgb", input_range=1))
        return graph, {each.key: each.value for each in file.metadata_props}


@contextmanager
def _well_formed(path: Path) -> Iterator[None]:
    """Name the file in every error of the block, and report any unexpected one as the file's being invalid."""
    with blaming(path):
        try:
            yield
        except (UserError, OSError):
            raise
        except Exception as error:  # what onnx's own tools raise for a graph that breaks its rules has no one class
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise UserError(f"it is not a valid ONNX model ({cause}). Export it again.") from None


def _family_of(model: Model, export: Export, path: Path) -> str | None:
    """The family that a model's box coding and its file show, or None if raw heads leave that open."""
    if not model.heads:  # of the raw exports, only YOLOv5's and v7's set the anchors apart in a fifth dimension
        has_anchor_axis = any(len(declared_sides(output)) == 5 for output in export.file.graph.output)
        return "yolov5" if has_anchor_axis else None
    coding = model.heads[0].coding
    if coding == DistanceCoding:
        return distance_family(model.description, export)
    if coding == ExpCoding and (export.has_other_inputs or path.with_name(PADDLE_CONFIG).exists()):
        return "paddle"
    return next(name for name, family in FAMILIES.items() if family.coding == coding)


def _recognition(reading: Reading, family: str) -> str:
    """The note that says what a file was taken for, and how far its own decoding bears that out."""
    model = reading.model
    task = model.description.task
    sentences = [f"Read as family={family}."]
    if task == POSE:
        sentences.append(f"It finds poses of {model.description.keypoint_count} keypoint(s).")
    elif task != DETECT:
        sentences.append(f"It finds {_RESULTS[task]}.")
    if model.heads and model.heads[0].one_to_one:
        sentences.append("Its head is one-to-one, so its boxes are not suppressed.")
    if reading.checks_boxes:
        results = "boxes" if reading.assumed else _RESULTS[task]
        sentences.append(f"Its decoding is cut off, and ours gives the same {results}.")
    else:
        sentences.append("It has no decoding." if task == DETECT else "It has no decoding of boxes.")
    if reading.assumed:
        sentences.append(
            f"It does not show how its {_CODED[reading.assumed]} are coded, so that family's way is assumed. "
            "YOLO26 differs in this from YOLOv8 and YOLO11: if it is the other kind, give family=."
        )
    return " ".join(sentences)


def _as_member_of(family_name: str, model: Model, export: Export, path: Path) -> Model:
    """Give a model its family's resizing, padding and pixels, and the class names that were exported with it."""
    family = FAMILIES[family_name]
    names = export.metadata.class_names
    resize = family.resize
    pixels = family.pixels
    if family_name == "paddle":
        if not path.with_name(PADDLE_CONFIG).is_file():
            raise UserError(f"its mean, deviation and names are in {PADDLE_CONFIG}. Copy that file beside it.")
        names, resize, pixels = read_paddle_config(path.with_name(PADDLE_CONFIG))
    if family_name == "yolox" and _first_filters_norm(model.graph) > _LARGEST_NORM_FOR_BYTES:
        pixels = IMAGENET
    if names and model.heads and len(names) != len(model.classes):
        raise UserError(f"it has {len(model.classes)} classes, and {len(names)} names. Export it again.")
    return replace(model, classes=names or model.classes, resize=resize, padding=family.padding, trained_on=pixels)


def _first_filters_norm(graph: Graph) -> float:
    """The median L2 norm of the filters of the first convolution with an activation. Larger inputs make it smaller."""
    first = next(conv for conv in graph.convs if conv.activation)
    filters = first.weights.reshape(-1, first.weights.shape[3])
    return float(np.median(np.linalg.norm(filters, axis=0)))


def _with_file_pixels(model: Model, export: Export) -> Model:
    """Set `trained_on` to the pixels that the file takes, as its own preprocessing shows them.

    If that reverses the channels, the reversal goes into the graph's first weights.
    """
    pixels = export.preprocessing.pixels(model.trained_on, export.takes_bytes)
    if not export.preprocessing.reverses:
        return replace(model, trained_on=pixels)
    return replace(model, graph=taking_rgb(model.graph, Pixels("bgr")), trained_on=pixels.reversed())
