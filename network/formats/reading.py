"""From any model file to a model that the DPU can run, with its anchors and class names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from yolo2dpu.board.model.preprocessing import GREY, Size
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import read_names, sha256_of
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.darknet.architecture import Architecture
from yolo2dpu.network.formats.darknet.cfg import parse_cfg, read_cfg
from yolo2dpu.network.formats.darknet.official import COCO_NAMES, OFFICIAL_CFGS
from yolo2dpu.network.formats.darknet.reader import read_darknet
from yolo2dpu.network.formats.families import FAMILIES
from yolo2dpu.network.formats.heads import class_count, with_given_anchors, with_heads_of
from yolo2dpu.network.formats.model_files import ModelFile, identify
from yolo2dpu.network.formats.named_models import NAMED_MODELS
from yolo2dpu.network.formats.own_files import read_own, still_to_apply
from yolo2dpu.network.model import Model, unnamed_classes
from yolo2dpu.network.pixels import taking_rgb
from yolo2dpu.network.rewrites import legalize
from yolo2dpu.network.rewrites.leaky_relu import with_identities_marked

_USUAL_SIZE = 416, 416  # for a graph that has no size of its own, and no cfg


def read_architecture(cfg: str | Path, size: Size | None = None) -> Architecture:
    """Read the layers of a cfg, which is a file or the name of an official model. `size` overrides the cfg's."""
    if cfg in OFFICIAL_CFGS:
        lines = enumerate(OFFICIAL_CFGS[cfg].splitlines(), 1)
        return Architecture(parse_cfg(lines, str(cfg)), size)
    return Architecture(read_cfg(Path(cfg)), size)


def read_model(
    file: ModelFile,
    cfg: str | Path | None = None,
    names: Path | None = None,
    size: Size | None = None,
    input_node: str | None = None,
    output_nodes: Sequence[str] = (),
    images_only: bool = True,
    anchors: GivenAnchors | None = None,
    family: str | None = None,
    pixels: Mapping[str, Any] | None = None,
    backbone_seed: int | None = None,
) -> Model:
    """Read a float model of any format, give it heads and class names, legalize it, and make it take RGB in 0..1.

    A file of weights alone takes its layers from `cfg`. Any other takes only anchors, classes and resizing from it.
    With `images_only`, the model is to be fed pictures. Without, its caller feeds what the file's graph takes.
    `pixels` has those fields of `Pixels` that the user gave. `backbone_seed` is as for `read_darknet`.
    """
    if file.kind == "tflite":
        raise UserError(f"{file.path} is TensorFlow Lite, which only `inspect` reads. Give the original model.")
    if file.kind == "darknet" and file.path.suffix.lower() in (".h5", ".hdf5", ".index"):  # given as weights=
        file = identify(file.path)
    pixels = pixels or {}
    architecture = read_architecture(cfg, size) if cfg else None
    is_ours = file.is_ours and not (input_node or output_nodes)
    if is_ours:
        model = _with_heads_of_any(read_own(file, size), architecture, file.path)
    elif file.kind == "darknet":
        assert architecture is not None
        model = read_darknet(architecture, file.path, backbone_seed)
    elif file.kind == "onnx":
        model, family = _from_onnx(file.path, architecture, size, output_nodes, anchors, family)
    else:
        model = _from_tensorflow(file, architecture, size, input_node, output_nodes, images_only, pixels)
    if file.kind != "archive":  # no other format can say which convolutions only carry an activation
        model = model.with_graph(with_identities_marked(model.graph))
    if images_only and model.graph.input.shape.channels not in (1, 3):
        raise UserError(f"{file.path} takes {model.graph.input.shape.channels} channels. Use an RGB or grey model.")
    model = _with_classes(model, file.path, architecture, anchors, names, family)
    if file.kind == "darknet" and not (anchors and anchors.masks):
        model = _with_official_masks(model, file.path)
    with blaming(file.path):
        model = legalize(model)
        trained_on = model.trained_on.changed_by(pixels)
        unapplied = still_to_apply(model.trained_on, pixels) if is_ours else trained_on
        return replace(model, graph=taking_rgb(model.graph, unapplied), trained_on=trained_on)


def _from_onnx(
    path: Path,
    architecture: Architecture | None,
    size: Size | None,
    output_nodes: Sequence[str],
    anchors: GivenAnchors | None,
    family: str | None,
) -> tuple[Model, str | None]:
    """Read another tool's ONNX file, and return the model and its family, if that is known.

    One that gives raw heads is refused, unless a cfg, or anchors and a family, say what they mean.
    """
    from yolo2dpu.network.formats.onnx.reader import read_onnx

    model, family = read_onnx(path, size, family, output_nodes)
    if architecture:
        model = replace(with_heads_of(model, architecture, path), padding=GREY)
    elif not model.heads and not (anchors and family):
        raise _ask_for_anchors(path, family)
    return model, family


def _from_tensorflow(
    file: ModelFile,
    architecture: Architecture | None,
    size: Size | None,
    input_node: str | None,
    output_nodes: Sequence[str],
    images_only: bool,
    pixels: Mapping[str, Any],
) -> Model:
    """Read another tool's TensorFlow or Keras file, with or without a graph. It has heads only if there is a cfg."""
    if _lacks_graph(file):
        from yolo2dpu.network.formats.tensorflow.bare_weights import read_bare_weights

        if input_node or output_nodes:
            raise UserError(f"{file.path} holds weights but no graph. Remove input_nodes= and output_nodes=.")
        return read_bare_weights(file, architecture)

    from yolo2dpu.network.formats.tensorflow.reader import read_tensorflow

    usual_size = _USUAL_SIZE
    if architecture:
        usual_size = architecture.graph.input.shape.width, architecture.graph.input.shape.height
    is_scale_given = any(field in pixels for field in ("input_range", "mean", "std"))
    model = read_tensorflow(file, size, usual_size, input_node, output_nodes, images_only, is_scale_given)
    return _with_heads_of_any(model, architecture, file.path)


def _with_heads_of_any(model: Model, architecture: Architecture | None, path: Path) -> Model:
    """The model with the heads of the cfg, or as it is if no cfg was given."""
    return with_heads_of(model, architecture, path) if architecture else model


def _ask_for_anchors(path: Path, family: str | None) -> UserError:
    """The error for an ONNX file that has no decoding, and so needs anchors= and perhaps family=."""
    formula = "" if family else " Also add family=yolov3 for Darknet's decoding, or family=yolov5 for v5's and v7's."
    return UserError(
        f"{path} gives raw heads, and does not hold their anchors. Add anchors= with those that training printed "
        f"(it may have replaced the model's own), or export it with its decoding: for YOLOv7, add --grid.{formula}"
    )


def read_quantized(
    path: Path, cfg: str | Path | None, names: Path | None, anchors: GivenAnchors | None = None
) -> Model:
    """Read a deploy model that any decent_q wrote, with heads and class names if `cfg` or `anchors` give them."""
    from yolo2dpu.network.formats.tensorflow.deploy import read_deploy

    graph = read_deploy(path)
    architecture = read_architecture(cfg) if cfg else None
    model = _with_heads_of_any(Model(graph), architecture, path)
    return _with_classes(model, path, architecture, anchors, names)


def _lacks_graph(file: ModelFile) -> bool:
    """Whether a TensorFlow or Keras file holds only weights, and so needs a cfg for its layers."""
    from yolo2dpu.network.formats.tensorflow.keras_files import holds_weights_only

    return file.kind == "bare_checkpoint" or (file.kind == "keras" and holds_weights_only(file.path))


def _with_classes(
    model: Model,
    path: Path,
    architecture: Architecture | None,
    anchors: GivenAnchors | None,
    names: Path | None,
    family: str | None = None,
) -> Model:
    """Give a model any anchors from the settings, and then its class names, if it has heads.

    The names in the model's own file stay, unless others are given.
    """
    if anchors:
        model = with_given_anchors(model, anchors, architecture, path, FAMILIES[family or "yolov3"])
    if not model.heads:
        return model
    count = class_count(model)
    if not names and len(model.classes) == count and model.classes != unnamed_classes(count):
        return model
    return replace(model, classes=_names_of(count, architecture.source if architecture else str(path), names))


def _with_official_masks(model: Model, weights: Path) -> Model:
    """Correct the finest head's anchors, if the official tiny weights come with the common cfg that has them wrong."""
    smallest_three = ((10, 14), (23, 27), (37, 58))
    if model.heads[-1].anchors != smallest_three or sha256_of(weights) != NAMED_MODELS["yolov3-tiny"].sha256:
        return model
    finest = model.heads[-1]._replace(anchors=read_architecture("yolov3-tiny").heads[-1].anchors)
    note = (
        "These are the official tiny weights, which were trained for mask = 1,2,3, so that takes the place of the "
        "cfg's 0,1,2. masks= overrides it."
    )
    return replace(model.with_graph(model.graph, note), heads=(*model.heads[:-1], finest))


def class_names(architecture: Architecture, names: Path | None) -> tuple[str, ...]:
    """The names of a cfg's classes: those in the file `names`, or else COCO's or placeholders."""
    return _names_of(architecture.class_count, architecture.source, names)


def _names_of(count: int, source: str, names: Path | None) -> tuple[str, ...]:
    """Read the names of the `count` classes of `source`. With no file, 80 are COCO's, and any others placeholders."""
    if names is None:
        return COCO_NAMES if count == len(COCO_NAMES) else unnamed_classes(count)
    classes = read_names(names)
    if len(classes) != count:
        raise UserError(
            f"{names} has {len(classes)} names, but {source} has classes={count}. Give one name a line for each class."
        )
    return classes
