"""From any TensorFlow or Keras model file to a model without heads: load, clean, cut, translate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches

from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.formats.preprocessing import split_preprocessing
from yolo2dpu.network.formats.tensorflow.boundaries import declared_size, find_input, find_outputs, move_past_biases
from yolo2dpu.network.formats.tensorflow.channels_first import as_channels_last
from yolo2dpu.network.formats.tensorflow.cleanup import Resolver, simplify
from yolo2dpu.network.formats.tensorflow.constant_folding import constant_value
from yolo2dpu.network.formats.tensorflow.guards import well_formed
from yolo2dpu.network.formats.tensorflow.inlining import inlined_nodes
from yolo2dpu.network.formats.tensorflow.keras_models import read_keras
from yolo2dpu.network.formats.tensorflow.nodes import IMAGE_RANK, Node, Nodes, read_graph_def
from yolo2dpu.network.formats.tensorflow.op_families import CONVOLUTIONS
from yolo2dpu.network.formats.tensorflow.preprocessing import pixels_at
from yolo2dpu.network.formats.tensorflow.saved_models import read_checkpoint, read_saved_model
from yolo2dpu.network.formats.tensorflow.translation import translate
from yolo2dpu.network.formats.tensorflow.traversal import downstream
from yolo2dpu.network.graph import DepthToSpace, Shape, Upsample
from yolo2dpu.network.model import Model, check_size
from yolo2dpu.network.pixels import Pixels

_DIVISIBLE_SIZE = (512, 512)  # every usual stride divides it
_DEFAULT_CHANNELS = 3


def read_tensorflow(
    file: ModelFile,
    size: Size | None = None,
    default_size: Size = (416, 416),
    input_node: str | None = None,
    output_nodes: Sequence[str] = (),
    feeds_pictures: bool = False,
    pixels_are_given: bool = False,
) -> Model:
    """Read the float network in a frozen graph, a SavedModel, a TensorFlow 1 checkpoint or a Keras file.

    Its size is `size`, or else the graph's own, or else `default_size`. Its ends are found unless they are named.
    With `feeds_pictures` the preprocessing is cut off and described in `trained_on`. Without, the network starts
    exactly at `input_node`. With `pixels_are_given`, preprocessing that cannot be described is cut off all the same.
    """
    with well_formed(file.path):
        nodes, resolve, notes = _clean(_load_nodes(file))
        origin = _find_named_node(input_node, nodes, resolve) if input_node else ""
        cutter = _Cutter(nodes, notes, origin, size, default_size, feeds_pictures, pixels_are_given)
        if output_nodes:
            return cutter.up_to_named([_find_named_node(name, nodes, resolve) for name in output_nodes])
        outputs, output_notes = find_outputs(nodes)
        return cutter.up_to(outputs, output_notes)


def _load_nodes(file: ModelFile) -> Nodes:
    """All the nodes of a model file, with its weights as constants and its function calls inlined."""
    match file.kind:
        case "keras":
            return read_keras(file.path)
        case "saved_model":
            return read_saved_model(file.path)
        case "checkpoint":
            return read_checkpoint(file.path)
    return inlined_nodes(read_graph_def(file.path))


def _clean(loaded: Nodes) -> tuple[Nodes, Resolver, list[str]]:
    """Keep the nodes that matter at inference, and make them NHWC. A quantized graph is refused.

    Returns those nodes, a function that finds the file's tensors among them, and notes for the user.
    """
    if any(_is_quantized(node) for node in loaded.values()):
        raise UserError("it is already quantized. Give the float model, or ask for `inspect`, `compile` or `package`.")
    nodes, resolve = simplify(loaded)
    nhwc = as_channels_last(nodes)
    if nhwc is None:
        return nodes, resolve, []
    nodes, resolve_again = simplify(nhwc)
    return nodes, lambda name: resolve_again(resolve(name)), ["Its channels-first tensors are now channels-last."]


def _is_quantized(node: Node) -> bool:
    """Whether a node belongs to a deploy model or to a quantize_eval_model.pb, the vendor's or ours."""
    return "opos" in node.attributes or node.op == "FixNeuron" or node.name.endswith("/aquant")


def _find_named_node(name: str, nodes: Nodes, resolve: Resolver) -> str:
    """The cleaned node that stands for one which the user named. An unknown name is refused with the nearest."""
    found = resolve(name.removesuffix(":0"))
    if found not in nodes:
        nearest = get_close_matches(name, nodes, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else "Run `inspect`."
        raise UserError(f"it has no node {name}. {advice}")
    return found


@dataclass(frozen=True)
class _Cutter:
    """Cuts the network out of cleaned nodes and translates it. The last four fields are `read_tensorflow`'s."""

    nodes: Nodes
    cleaning_notes: list[str]
    origin: str  # the node that the user named as the input, or ""
    size: Size | None
    default_size: Size
    feeds_pictures: bool
    pixels_are_given: bool

    def up_to_named(self, named: list[str]) -> Model:
        """The network that ends at the nodes which the user named or, if that cannot be read, at the heads before."""
        outputs, bias_notes = move_past_biases(self.nodes, named)
        try:
            return self.up_to(outputs, bias_notes)
        except UserError:
            # The names may lie past the decoding, since those are the only outputs that a graph shows.
            heads = []
            notes = list(bias_notes)
            for name in outputs:
                found, cut_notes = find_outputs(self.nodes, name)
                heads += found
                notes += cut_notes
            heads = list(dict.fromkeys(heads))
            if heads == outputs:
                raise
            return self.up_to(heads, notes)

    def up_to(self, outputs: list[str], output_notes: list[str]) -> Model:
        """The network that ends at `outputs`, with all the notes on how it was found, `output_notes` among them."""
        model, input_notes = self._without_preprocessing(outputs)
        return replace(model, notes=(*input_notes, *output_notes, *self.cleaning_notes, *model.notes))

    def _without_preprocessing(self, outputs: list[str]) -> tuple[Model, list[str]]:
        """The network from the end of its preprocessing to `outputs`, and notes on what was cut off before it."""
        if self.origin and not self.feeds_pictures:
            return self._between(self.origin, outputs), []
        start, notes = find_input(self.nodes, outputs, self.origin)
        pixels = pixels_at(self.nodes, start, self.origin) if self.feeds_pictures else Pixels()
        if isinstance(pixels, Pixels):
            return replace(self._between(start, outputs), trained_on=pixels), notes
        if self.origin:  # the user chose to start there, so the nodes after it must be read as layers
            return _with_preprocessing_split_off(self._between(self.origin, outputs)), []
        if self.pixels_are_given:
            return self._between(start, outputs), notes
        obstacle = pixels
        raise UserError(
            f"its preprocessing has {obstacle.name} ({obstacle.op}), which is no plain scale or offset and "
            f"cannot be kept. Add input_nodes={start} to start after it, and say what that node takes with "
            "input_range=, mean=, std= and channel_order=."
        )

    def _between(self, start: str, outputs: list[str]) -> Model:
        """Translate the nodes from `start` to `outputs` at the size that they declare, then resize the result."""
        height, width = declared_size(self.nodes, start)
        default_width, default_height = self.default_size
        wanted_width, wanted_height = self.size or (width or default_width, height or default_height)
        model = self._translated(start, outputs, (width or wanted_width, height or wanted_height))
        model = _resized(model, wanted_width, wanted_height)
        if self.size or (width and height):
            return model
        return model.with_graph(model.graph, f"It declares no size, so {wanted_width}x{wanted_height} was taken.")

    def _translated(self, start: str, outputs: list[str], size: Size) -> Model:
        """Translate the nodes from `start` to `outputs` at `size`, or at a common size if that one does not work."""
        channels = _input_channels(self.nodes, start)
        width, height = size
        try:
            return translate(self.nodes, start, Shape(height, width, channels), outputs)
        except UserError:
            # The graph may have constants for its usual size, or its strides may not divide this one.
            for width, height in self.default_size, _DIVISIBLE_SIZE:
                with suppress(UserError):
                    return translate(self.nodes, start, Shape(height, width, channels), outputs)
            raise


def _input_channels(nodes: Nodes, start: str) -> int:
    """How many channels the node `start` has: as many as it declares, or else as the first convolution reads."""
    shape = nodes[start].declared_shape
    declared = shape[-1] if len(shape) == IMAGE_RANK else None
    if declared:
        return declared
    first = next((node for node in downstream(nodes, [start]) if node.op in CONVOLUTIONS), None)
    weights = constant_value(nodes, first.inputs[1]) if first else None
    return _DEFAULT_CHANNELS if weights is None else int(weights.shape[-2])


def _resized(model: Model, width: int, height: int) -> Model:
    """The model on an input of that size, which is refused if its layers cannot take it."""
    limits.enforce(max(width, height), limits.INPUT_SIDE, "the input's side", f"Use a smaller {setting('size')}.")
    if any(isinstance(layer, Upsample | DepthToSpace) for layer in model.graph.layers):
        check_size(model.graph.layers, width, height)
    graph = model.graph.resized(width, height)
    _ = graph.shapes  # computing them refuses a size that a Reshape cannot take
    return model.with_graph(graph)


def _with_preprocessing_split_off(model: Model) -> Model:
    """The model without its leading layers that only scale, shift or reverse pixels. `trained_on` describes those."""
    preprocessing, graph = split_preprocessing(model.graph)
    return replace(model, graph=graph, trained_on=preprocessing.pixels(Pixels(), takes_bytes=False))
