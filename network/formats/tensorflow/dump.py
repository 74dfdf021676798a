"""Every rounded tensor of a quantize_eval_model.pb, ours or the vendor's, in the vendor's per-layer files."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import slices
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.formats.tensorflow.graph_def_writer import POSITION_SUFFIX
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, constant, from_proto, read_graph_def
from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, FLOAT64, serialize
from yolo2dpu.network.lazy_tensorflow import tf

_BITS = 8
_ACTIVATION_MODE = 1  # a FixNeuron in any other mode rounds parameters
_UNSAFE_OPS = ("PyFunc", "ReadFile", "PartitionedCall")  # how their names begin
_VALUES_PER_WRITE = 1 << 16


def dump_tensors(
    path: Path,
    feeds: Iterable[Mapping[str, Any]],
    folder: Path,
    with_floats: bool,
    log: Callable[[str], None],
    batches: int = 1,
) -> None:
    """Run a quantize_eval_model.pb on each feed, and write its int8 tensors under `folder`, as `decent_q dump` does.

    A feed has the value of each placeholder, by name. `with_floats` adds every node's float32 result. `log` is given
    lines of progress, and `batches` is how many feeds those announce.
    """
    graph_def = read_graph_def(path)
    positions = _rounded_tensors(path, graph_def)
    graph = _import_graph(path, graph_def)
    parameters = [name for name in positions if name.endswith("/wquant")]
    activations = [name for name in positions if name not in parameters]
    floats = [node.name for node in graph_def.node if _gives_floats(graph, node.name)] if with_floats else []
    with tf.compat.v1.Session(graph=graph, config=tf.compat.v1.ConfigProto(device_count={"GPU": 0})) as session:
        dumper = _Dumper(path, session, positions, log)
        log("Dumping weights/biases...")
        dumper.dump(parameters, [], {}, folder / "dump_results_weights")
        for index, feed in enumerate(feeds):
            log(f"Dumping for batch: {index + 1}/{batches} ...")
            dumper.dump(activations, floats, feed, folder / f"dump_results_{index}")


@dataclass(frozen=True)
class _Dumper:
    """Fetches tensors from a TensorFlow session that runs the model at `path`, and writes them."""

    path: Path
    session: Any
    positions: dict[str, int]
    log: Callable[[str], None]

    def dump(self, rounded: list[str], floats: list[str], feed: Mapping[str, Any], folder: Path) -> None:
        """Run the model once, and write the results of the nodes `rounded` as int8, and of `floats` as float32."""
        folder.mkdir(parents=True, exist_ok=True)
        values = self._fetch(rounded + floats, feed)
        for number, name in enumerate(rounded, 1):
            self.log(f"Dumping ({number}/{len(rounded)}): {name}")
            _write_tensor(folder, name, np.ldexp(values[name], self.positions[name]).astype(np.int8))
        for name in floats:
            _write_tensor(folder, f"{name}_float", np.asarray(values[name], np.float32))

    def _fetch(self, names: list[str], feed: Mapping[str, Any]) -> Any:
        """Compute the named nodes, and return their values by name. A feed that does not suit the model is refused."""
        try:
            return self.session.run({name: f"{name}:0" for name in names}, {f"{name}:0": feed[name] for name in feed})
        except (tf.errors.OpError, TypeError, ValueError):
            placeholders = [op for op in self.session.graph.get_operations() if op.type == "Placeholder"]
            wanted = ", ".join(f"{op.name} {op.outputs[0].shape}" for op in placeholders)
            fed = ", ".join(f"{name} {np.shape(feed[name])}" for name in feed)
            raise UserError(f"{self.path} takes {wanted}, and was fed {fed}. Correct the input_fn.") from None


def _rounded_tensors(path: Path, graph_def: Message) -> dict[str, int]:
    """The position of each rounded tensor, by its node's name: a FixNeuron, or one of ours with a constant for it."""
    positions = {}
    for node in graph_def.node:
        if node.op == "FixNeuron":
            if node.attr["bit_width"].i != _BITS:
                raise UserError(f"{path}: {node.name} is not 8 bits wide. Quantize the model to 8 bits.")
            positions[node.name] = node.attr["quantize_pos"].i
        elif node.name.endswith(POSITION_SUFFIX):
            positions[node.name.removesuffix(POSITION_SUFFIX)] = int(tf.make_ndarray(node.attr["value"].tensor))
    if not positions:
        raise UserError(f"{path} has no quantized tensors. Give a quantize_eval_model.pb.")
    return positions


def _import_graph(path: Path, graph_def: Message) -> Any:
    """Load a GraphDef as a `tf.Graph`, with standard ops for each FixNeuron. Ops with side effects are refused."""
    standard = tf.compat.v1.GraphDef()
    for node in graph_def.node:
        if node.op == "FixNeuron":
            standard.MergeFromString(serialize(_rounding_nodes(from_proto(node))))
        else:
            standard.node.append(node)
    with tf.Graph().as_default() as graph:
        try:
            tf.graph_util.import_graph_def(standard, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise UserError(f"{path}: TensorFlow cannot load it ({error}). Quantize the model again.") from None
    unsafe = [op for op in graph.get_operations() if op.op_def.is_stateful or op.type.startswith(_UNSAFE_OPS)]
    if unsafe:
        op = unsafe[0]
        raise UserError(f"{path}: {op.name} ({op.type}) does more than compute, so it is not run. Remove it.")
    return graph


def _rounding_nodes(fix_neuron: Node) -> list[Node]:
    """Standard TensorFlow nodes that round to int8 as the vendor's op FixNeuron does. The last takes its name.

    An activation's ties go up, and a parameter's away from zero.
    """
    name = fix_neuron.name
    scale = 2.0 ** fix_neuron.attributes["quantize_pos"]
    wide = Node(f"{name}/wide", "Cast", fix_neuron.inputs, {"SrcT": FLOAT32, "DstT": FLOAT64})
    sign = Node(f"{name}/sign", "Sign", (wide.name,), {"T": FLOAT64})
    # Each step is an op, and its second operand: a number, a node's name, or none.
    steps: list[tuple[str, float | str | None]] = [("Mul", scale), ("Add", 0.5), ("Floor", None)]
    if fix_neuron.attributes["mode"] != _ACTIVATION_MODE:  # round the magnitude
        steps = [("Mul", sign.name), *steps, ("Mul", sign.name)]
    steps += [("Maximum", LOWEST), ("Minimum", HIGHEST), ("RealDiv", scale)]
    nodes = [wide, sign]
    result = wide.name
    for index, (op, operand) in enumerate(steps):
        inputs = [result]
        result = f"{name}/step{index}"
        if isinstance(operand, str):
            inputs.append(operand)
        elif operand is not None:
            nodes.append(constant(f"{result}/y", operand, np.float64))
            inputs.append(f"{result}/y")
        nodes.append(Node(result, op, tuple(inputs), {"T": FLOAT64}))
    return [*nodes, Node(name, "Cast", (result,), {"SrcT": FLOAT64, "DstT": FLOAT32})]


def _gives_floats(graph: Any, name: str) -> bool:
    """Whether the node `name` of a `tf.Graph` has a first output, of type float32."""
    outputs = graph.get_operation_by_name(name).outputs
    return bool(outputs) and outputs[0].dtype == FLOAT32


def _write_tensor(folder: Path, name: str, values: np.ndarray) -> None:
    """Write a tensor as raw bytes in a .bin file, and one value a line in a .txt file, both named for its node."""
    stem = re.sub(r"[/\\]", "_", name)
    (folder / f"{stem}.bin").write_bytes(values.tobytes())
    with (folder / f"{stem}.txt").open("w") as file:
        for part in slices(values.size, _VALUES_PER_WRITE):
            file.write("\n".join(map(str, values.ravel()[part].tolist())) + "\n")
