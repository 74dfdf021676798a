"""From any model file to a model that fits the DPU, with its anchors and class names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolo2dpu.board._description import BOX_FIELDS
from yolo2dpu.common._errors import UserError
from yolo2dpu.common._files import read_lines, read_names, sha256_of
from yolo2dpu.network._anchors import GivenAnchors
from yolo2dpu.network._formats.darknet.cfg import parse_cfg
from yolo2dpu.network._formats.darknet.official import COCO_NAMES, OFFICIAL
from yolo2dpu.network._formats.darknet.reader import Architecture, read_darknet
from yolo2dpu.network._graph import Graph
from yolo2dpu.network._model import Model, check_size, unnamed_classes
from yolo2dpu.network._model_files import ModelFile
from yolo2dpu.network._rewrites import fit_to_dpu

Size = tuple[int, int]


def read_architecture(cfg: str | Path, size: Size | None = None) -> Architecture:
    """`cfg` is a file, or the name of an official model."""
    lines = enumerate(OFFICIAL[cfg].cfg.splitlines(), 1) if cfg in OFFICIAL else read_lines(Path(cfg))
    return Architecture(parse_cfg(lines, str(cfg)), size)


def read_model(
    file: ModelFile,
    cfg: str | Path | None = None,
    names: Path | None = None,
    size: Size | None = None,
    input_node: str | None = None,
    output_nodes: Sequence[str] = (),
    images_only: bool = True,
    anchors: GivenAnchors | None = None,
) -> Model:
    """A Darknet `file` is the weights. Any other takes only its anchors and classes from `cfg`."""
    if file.kind == "tflite":
        raise UserError(f"{file.path} is TensorFlow Lite, which only `inspect` reads. Give the original model.")
    architecture = read_architecture(cfg, size) if cfg else None
    if file.kind == "darknet":
        assert architecture is not None
        model = replace(read_darknet(architecture, file.path), warnings=_mask_warnings(architecture, file.path))
    else:
        from yolo2dpu.network._formats.tensorflow.reader import read_tensorflow

        height, width, _ = architecture.graph.input.shape if architecture else (416, 416, 3)
        model = read_tensorflow(file, size, (width, height), input_node, output_nodes)
        model = _with_heads(model, architecture, file.path) if architecture else model
    if images_only and model.graph.input.shape.channels not in (1, 3):
        raise UserError(f"{file.path} takes {model.graph.input.shape.channels} channels. Use an RGB or grey model.")
    return fit_to_dpu(replace(model, classes=class_names(architecture, names) if architecture else ()))


def read_quantized(
    path: Path, cfg: str | Path | None, names: Path | None, anchors: GivenAnchors | None = None
) -> Model:
    """A deploy model, from any decent_q."""
    from yolo2dpu.network._formats.tensorflow.deploy import read_deploy

    model = Model(read_deploy(path))
    if cfg is None:
        return model
    architecture = read_architecture(cfg)
    return replace(_with_heads(model, architecture, path), classes=class_names(architecture, names))


def _mask_warnings(architecture: Architecture, weights: Path) -> tuple[str, ...]:
    smallest_three = ((10, 14), (23, 27), (37, 58))
    if architecture.heads[-1].anchors != smallest_three or sha256_of(weights) != OFFICIAL["yolov3-tiny"].sha256:
        return ()
    return (
        f"{architecture.source} gives its second [yolo] section mask = 0,1,2, but these are the official tiny "
        "weights, which were trained for mask = 1,2,3. Change it: as it is, about 8 of 19 AP are lost.",
    )


def _with_heads(model: Model, architecture: Architecture, path: Path) -> Model:
    """Outputs are matched to [yolo] sections by their strides, since exporters reorder them."""
    graph, plan = model.graph, architecture.graph
    check_size(graph.layers, graph.input.shape.width, graph.input.shape.height)

    def signature(of: Graph, name: str) -> tuple[int, int]:
        return of.input.shape.width // of.shapes[name].width, of.shapes[name].channels

    def listed(of: Graph) -> str:
        return ", ".join("{1} channels at stride {0}".format(*signature(of, name)) for name in of.outputs)

    if sorted(signature(graph, name) for name in graph.outputs) != sorted(
        signature(plan, name) for name in plan.outputs
    ):
        raise UserError(
            f"{path} has outputs of {listed(graph)}, but {architecture.source} describes {listed(plan)} "
            f"(anchors x ({BOX_FIELDS} + classes)). Give the cfg that the model was made from."
        )
    order = [signature(plan, name) for name in plan.outputs]
    outputs = sorted(graph.outputs, key=lambda name: order.index(signature(graph, name)))
    return replace(model, graph=Graph(graph.layers, tuple(outputs)), heads=tuple(architecture.heads))


def class_names(architecture: Architecture, names: Path | None) -> tuple[str, ...]:
    count = architecture.class_count
    if names is None:
        return COCO_NAMES if count == len(COCO_NAMES) else unnamed_classes(count)
    classes = read_names(names)
    if len(classes) != count:
        raise UserError(
            f"{names} has {len(classes)} names, but {architecture.source} has classes={count}. "
            "Give one name a line for each class."
        )
    return classes
