"""Any TensorFlow or Keras model file to a model without heads: load, clean, cut, translate."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches

from yolo2dpu.common._errors import UserError, blaming
from yolo2dpu.network._formats.tensorflow.boundaries import CONVOLUTIONS, downstream, find_input, find_outputs
from yolo2dpu.network._formats.tensorflow.cleanup import inlined_nodes, simplified
from yolo2dpu.network._formats.tensorflow.constants import evaluate
from yolo2dpu.network._formats.tensorflow.keras import read_keras
from yolo2dpu.network._formats.tensorflow.nodes import Nodes, read_graph_def
from yolo2dpu.network._formats.tensorflow.saved import read_checkpoint, read_saved_model
from yolo2dpu.network._formats.tensorflow.translation import translate
from yolo2dpu.network._graph import Graph, Shape, Upsample
from yolo2dpu.network._model import Model, check_size
from yolo2dpu.network._model_files import ModelFile

Size = tuple[int, int]  # width, height

# What code that trusts a file's structure raises when the file lacks it.
_MALFORMED = (KeyError, IndexError, ValueError, TypeError, AttributeError, ZeroDivisionError, RecursionError)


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
) -> Model:
    """The size is `size`, or else the graph's own, or else `default_size`."""
    with blaming(file.path):
        try:
            return _read(load_nodes(file), size, default_size, input_node, output_nodes)
        except _MALFORMED as error:
            raise UserError(f"it is not a well-formed model ({error!r}). Export it again.") from None


def _read(
    loaded: Nodes, size: Size | None, default_size: Size, input_node: str | None, output_nodes: Sequence[str]
) -> Model:
    if any(
        node.op == "FixNeuron" or "opos" in node.attributes or name.endswith("/aquant") for name, node in loaded.items()
    ):
        raise UserError("it is already quantized. Give the float model, or ask for `inspect`, `compile` or `package`.")
    nodes, resolve = simplified(loaded)
    outputs, notes = [_named(name, nodes, resolve) for name in output_nodes], list[str]()
    if not outputs:
        outputs, notes = find_outputs(nodes)
    start, cut, warnings = (_named(input_node, nodes, resolve), [], []) if input_node else find_input(nodes, outputs)
    declared = nodes[start].attributes.get("shape") or []
    _, height, width, channels = declared if len(declared) == 4 else [None] * 4
    channels = channels or _channels_read(nodes, start)
    wanted = size or (width or default_size[0], height or default_size[1])

    def at(width: int, height: int) -> Graph:
        return translate(nodes, start, Shape(height, width, channels), outputs)

    try:
        graph = at(width or wanted[0], height or wanted[1])
    except UserError:
        # It may have constants for its usual size, or the strides may not divide the wanted one.
        for fallback in default_size, (512, 512):
            with suppress(UserError):
                graph = at(*fallback)
                break
        else:
            raise
    if any(isinstance(layer, Upsample) for layer in graph.layers):
        check_size(graph.layers, *wanted)
    graph = graph.resized(*wanted)
    assert graph.shapes  # refuses a size that a Reshape cannot take
    return Model(graph, notes=(*cut, *notes), warnings=tuple(warnings))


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
