"""Any TensorFlow or Keras model file to a model without heads: load, clean, cut, translate."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.formats.preprocessing import split_preprocessing
from yolo2dpu.network.formats.tensorflow.boundaries import (
    CONVOLUTIONS,
    declared_size,
    downstream,
    find_input,
    find_outputs,
    with_their_biases,
)
from yolo2dpu.network.formats.tensorflow.channels_first import as_channels_last
from yolo2dpu.network.formats.tensorflow.cleanup import inlined_nodes, simplified
from yolo2dpu.network.formats.tensorflow.constant_folding import evaluate
from yolo2dpu.network.formats.tensorflow.guards import well_formed
from yolo2dpu.network.formats.tensorflow.keras_models import read_keras
from yolo2dpu.network.formats.tensorflow.nodes import Nodes, read_graph_def
from yolo2dpu.network.formats.tensorflow.preprocessing import pixels_at
from yolo2dpu.network.formats.tensorflow.saved_models import read_checkpoint, read_saved_model
from yolo2dpu.network.formats.tensorflow.translation import translate
from yolo2dpu.network.graph import Shape, Upsample
from yolo2dpu.network.model import Model, check_size
from yolo2dpu.network.pixels import Pixels

Size = tuple[int, int]  # width, height


def load_nodes(file: ModelFile) -> Nodes:
    match file.kind:
        case "keras":
            return read_keras(file.path)
        case "saved_model":
            return read_saved_model(file.path)
        case "checkpoint":
            return read_checkpoint(file.path)
    return inlined_nodes(read_graph_def(file.path))


def read_tensorflow(
    file: ModelFile,
    size: Size | None = None,
    default_size: Size = (416, 416),
    input_node: str | None = None,
    output_nodes: Sequence[str] = (),
    feeds_pictures: bool = False,
    pixels_are_given: bool = False,
) -> Model:
    """The size is `size`, or else the graph's own, or else `default_size`.

    With `feeds_pictures` the preprocessing is cut off and described in `trained_on`. Without, the network starts
    exactly at `input_node`.
    """
    with well_formed(file.path):
        nodes, resolve, notes = _cleaned(load_nodes(file))
        origin = _named(input_node, nodes, resolve) if input_node else ""

        def between(outputs: list[str], cut: list[str]) -> Model:
            start, before = find_input(nodes, outputs, origin) if feeds_pictures or not origin else (origin, [])
            pixels = pixels_at(nodes, start, origin) if feeds_pictures else Pixels()
            if isinstance(pixels, Pixels):
                model = replace(_sized(nodes, start, outputs, size, default_size), trained_on=pixels)
            elif origin:  # the steps after it are layers, if they are anything
                model, before = _with_preprocessing_split_off(_sized(nodes, origin, outputs, size, default_size)), []
            elif pixels_are_given:
                model = _sized(nodes, start, outputs, size, default_size)
            else:
                raise UserError(
                    f"its pre-processing has {pixels.name} ({pixels.op}), which is no plain scale or offset and "
                    f"cannot be kept. Add input_nodes={start} to start after it, and say what that node takes with "
                    "input_range=, mean=, std= and channel_order=."
                )
            return replace(model, notes=(*before, *cut, *notes, *model.notes))

        if not output_nodes:
            return between(*find_outputs(nodes))
        named, biased = with_their_biases(nodes, [_named(name, nodes, resolve) for name in output_nodes])
        try:
            return between(named, biased)
        except UserError:
            # The names may lie past the decoding, since those are the only outputs that a graph shows.
            found = [find_outputs(nodes, name) for name in named]
            heads = list(dict.fromkeys(head for heads, _ in found for head in heads))
            if heads == named:
                raise
            return between(heads, [*biased, *(note for _, cut in found for note in cut)])


def _with_preprocessing_split_off(model: Model) -> Model:
    preprocessing, graph = split_preprocessing(model.graph)
    return replace(model, graph=graph, trained_on=preprocessing.pixels(Pixels(), takes_bytes=False))


def _cleaned(loaded: Nodes) -> tuple[Nodes, Callable[[str], str], list[str]]:
    """The nodes that matter, all NHWC; what each old name now refers to; and notes."""
    if any(
        node.op == "FixNeuron" or "opos" in node.attributes or name.endswith("/aquant") for name, node in loaded.items()
    ):
        raise UserError("it is already quantized. Give the float model, or ask for `inspect`, `compile` or `package`.")
    nodes, resolve = simplified(loaded)
    if (turned := as_channels_last(nodes)) is None:
        return nodes, resolve, []
    nodes, resolve_turned = simplified(turned)
    return nodes, lambda name: resolve_turned(resolve(name)), ["Its channels-first tensors are now channels-last."]


def _sized(nodes: Nodes, start: str, outputs: list[str], size: Size | None, default_size: Size) -> Model:
    height, width = declared_size(nodes, start)
    declared = nodes[start].attributes.get("shape") or []
    channels = (declared[3] if len(declared) == 4 else None) or _channels_read(nodes, start)
    wanted = size or (width or default_size[0], height or default_size[1])

    def at(width: int, height: int) -> Model:
        return translate(nodes, start, Shape(height, width, channels), outputs)

    try:
        model = at(width or wanted[0], height or wanted[1])
    except UserError:
        # It may have constants for its usual size, or the strides may not divide the wanted one.
        for fallback in default_size, (512, 512):
            with suppress(UserError):
                model = at(*fallback)
                break
        else:
            raise
    limits.enforce(max(wanted), limits.INPUT_SIDE, "the input's side", "Use a smaller size=.")
    if any(isinstance(layer, Upsample) for layer in model.graph.layers):
        check_size(model.graph.layers, *wanted)
    graph = model.graph.resized(*wanted)
    assert graph.shapes  # refuses a size that a Reshape cannot take
    notes = [] if size or (width and height) else ["It declares no size, so {}x{} was taken.".format(*wanted)]
    return model.with_graph(graph, *notes)


def _named(name: str, nodes: Nodes, resolve: Callable[[str], str]) -> str:
    found = resolve(name.removesuffix(":0"))
    if found not in nodes:
        nearest = get_close_matches(name, nodes, n=1)
        raise UserError(f"it has no node {name}. " + (f"Did you mean {nearest[0]}?" if nearest else "Run `inspect`."))
    return found


def _channels_read(nodes: Nodes, start: str) -> int:
    first = next((node for node in downstream(nodes, [start]) if node.op in CONVOLUTIONS), None)
    weights = evaluate(nodes, first.inputs[1]) if first else None
    return 3 if weights is None else int(weights.shape[-2])
