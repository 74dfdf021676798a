"""Every rounded tensor of a quantize_eval_model.pb, ours or the vendor's, in the vendor's per-layer files."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import slices
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, constant, from_proto, read_graph_def
from yolo2dpu.network.formats.tensorflow.serializing import FLOAT32, FLOAT64, serialize
from yolo2dpu.network.formats.tensorflow.stock_writer import POSITION_SUFFIX
from yolo2dpu.network.lazy_tensorflow import tf


def dump_tensors(
    path: Path,
    feeds: Iterable[Mapping[str, Any]],
    folder: Path,
    with_floats: bool,
    log: Callable[[str], None],
    batches: int = 1,
) -> None:
    graph_def = read_graph_def(path)
    positions = _positions(path, graph_def)
    graph = _runnable(path, graph_def)
    weights = [name for name in positions if name.endswith("/wquant")]
    activations = [name for name in positions if name not in weights]
    floats = [node.name for node in graph_def.node if with_floats and _gives_floats(graph, node.name)]

    def dump(names: list[str], unrounded: list[str], feed: Mapping[str, Any], target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        try:
            values = session.run(
                {name: f"{name}:0" for name in names + unrounded}, {f"{name}:0": feed[name] for name in feed}
            )
        except (tf.errors.OpError, TypeError, ValueError):
            fed = ", ".join(f"{name} {np.shape(feed[name])}" for name in feed)
            wanted = ", ".join(
                f"{op.name} {op.outputs[0].shape}" for op in graph.get_operations() if op.type == "Placeholder"
            )
            raise UserError(f"{path} takes {wanted}, and was fed {fed}. Correct the input_fn.") from None
        for number, name in enumerate(names, 1):
            log(f"Dumping ({number}/{len(names)}): {name}")
            _write(target, name, np.ldexp(values[name], positions[name]).astype(np.int8))
        for name in unrounded:
            _write(target, f"{name}_float", np.asarray(values[name], np.float32))

    with tf.compat.v1.Session(graph=graph, config=tf.compat.v1.ConfigProto(device_count={"GPU": 0})) as session:
        log("Dumping weights/biases...")
        dump(weights, [], {}, folder / "dump_results_weights")
        for index, feed in enumerate(feeds):
            log(f"Dumping for batch: {index + 1}/{batches} ...")
            dump(activations, floats, feed, folder / f"dump_results_{index}")


def _positions(path: Path, graph_def: Message) -> dict[str, int]:
    positions = {}
    for node in graph_def.node:
        if node.op == "FixNeuron":
            if node.attr["bit_width"].i != 8:
                raise UserError(f"{path}: {node.name} is not 8 bits wide. Quantize the model to 8 bits.")
            positions[node.name] = node.attr["quantize_pos"].i
        elif node.name.endswith(POSITION_SUFFIX):
            positions[node.name.removesuffix(POSITION_SUFFIX)] = int(tf.make_ndarray(node.attr["value"].tensor))
    if not positions:
        raise UserError(f"{path} has no quantized tensors. Give a quantize_eval_model.pb.")
    return positions


def _runnable(path: Path, graph_def: Message) -> Any:
    stock = tf.compat.v1.GraphDef()
    for node in graph_def.node:
        if node.op == "FixNeuron":
            stock.MergeFromString(serialize(_spelt_out(from_proto(node))))
        else:
            stock.node.append(node)
    with tf.Graph().as_default() as graph:
        try:
            tf.graph_util.import_graph_def(stock, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise UserError(f"{path}: TensorFlow cannot load it ({error}). Quantize the model again.") from None
    for op in graph.get_operations():
        if op.op_def.is_stateful or op.type.startswith(("PyFunc", "ReadFile", "PartitionedCall")):
            raise UserError(f"{path}: {op.name} ({op.type}) does more than compute, so it is not run. Remove it.")
    return graph


def _spelt_out(fix_neuron: Node) -> list[Node]:
    """Stock TensorFlow has no FixNeuron. Activations' ties go up, and parameters' away from zero."""
    name, scale = fix_neuron.name, 2.0 ** fix_neuron.attributes["quantize_pos"]
    nodes = [Node(f"{name}/wide", "Cast", fix_neuron.inputs, {"SrcT": FLOAT32, "DstT": FLOAT64})]

    def then(op: str, operand: float | str | None = None) -> None:
        step, inputs = f"{name}/step{len(nodes)}", [nodes[-1].name]
        if isinstance(operand, str):
            inputs.append(operand)
        elif operand is not None:
            nodes.insert(0, constant(f"{step}/y", operand, np.float64))
            inputs.append(nodes[0].name)
        nodes.append(Node(step, op, tuple(inputs), {"T": FLOAT64}))

    parameter = fix_neuron.attributes["mode"] != 1
    sign = Node(f"{name}/sign", "Sign", (nodes[0].name,), {"T": FLOAT64})
    then("Mul", sign.name if parameter else 1.0)
    then("Mul", scale)
    then("Add", 0.5)
    then("Floor")
    then("Mul", sign.name if parameter else 1.0)
    then("Maximum", LOWEST)
    then("Minimum", HIGHEST)
    then("RealDiv", scale)
    return [sign, *nodes, Node(name, "Cast", (nodes[-1].name,), {"SrcT": FLOAT64, "DstT": FLOAT32})]


def _gives_floats(graph: Any, name: str) -> bool:
    outputs = graph.get_operation_by_name(name).outputs
    return bool(outputs) and outputs[0].dtype == FLOAT32


def _write(folder: Path, name: str, values: np.ndarray) -> None:
    stem = re.sub(r"[/\\]", "_", name)
    (folder / f"{stem}.bin").write_bytes(values.tobytes())
    with (folder / f"{stem}.txt").open("w") as file:
        for part in slices(values.size, 1 << 16):
            file.write("\n".join(map(str, values.ravel()[part].tolist())) + "\n")
