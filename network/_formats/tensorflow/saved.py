"""SavedModels and TF1 checkpoints as frozen nodes. Both are only read: no op of theirs is ever run."""

from dataclasses import replace
from pathlib import Path

from yolo2dpu.common._errors import UserError
from yolo2dpu.network._formats.tensorflow.cleanup import inlined_nodes, simplified
from yolo2dpu.network._formats.tensorflow.nodes import Message, Node, Nodes, constant, node_of, parse
from yolo2dpu.network._tensorflow import tf


def read_checkpoint(meta: Path) -> Nodes:
    meta_graph = parse(meta, tf.compat.v1.MetaGraphDef(), "a checkpoint's .meta file")
    return _frozen(meta_graph, meta.with_suffix(""))


def read_saved_model(folder: Path) -> Nodes:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    meta_graphs = parse(folder / "saved_model.pb", SavedModel(), "a SavedModel").meta_graphs
    meta_graph = max(meta_graphs, key=lambda candidate: "serve" in candidate.meta_info_def.tags)
    nodes = _frozen(meta_graph, folder / "variables" / "variables")
    signatures = {key: value for key, value in meta_graph.signature_def.items() if not key.startswith("__")}
    if signatures:  # each has its own copy of the network
        signature = signatures.get("serving_default") or signatures[min(signatures)]
        nodes = _needed_by(nodes, [node_of(output.name) for output in signature.outputs.values()])
    return _without_call_scopes(nodes)


def _frozen(meta_graph: Message, prefix: Path) -> Nodes:
    """The graph's own restore ops say which stored tensor belongs to which variable."""
    nodes = inlined_nodes(meta_graph.graph_def)
    plain, _ = simplified(nodes)
    keys = {}
    for node in plain.values():
        if node.op in ("Assign", "AssignVariableOp"):
            restore, _, port = node.inputs[1].partition(":")
            if restore in plain and plain[restore].op == "RestoreV2":
                keys[node.inputs[0]] = plain[plain[restore].inputs[1]].attributes["value"][int(port or 0)].decode()
    try:
        stored = tf.train.load_checkpoint(str(prefix)) if keys else None
        for name, key in keys.items():
            if stored and stored.get_variable_to_dtype_map()[key].is_floating:
                nodes[name] = constant(name, stored.get_tensor(key))
    except (tf.errors.OpError, KeyError, ValueError, IndexError, RuntimeError):
        raise UserError(
            f"{prefix}.index or {prefix}.data-* is missing, truncated or of another model. Copy all the files."
        ) from None
    return nodes


def _needed_by(nodes: Nodes, ends: list[str]) -> Nodes:
    needed: set[str] = set()
    while ends:
        if (name := ends.pop()) not in needed:
            needed.add(name)
            ends += nodes[name].sources
    return {name: node for name, node in nodes.items() if name in needed}


def _without_call_scopes(nodes: Nodes) -> Nodes:
    """`StatefulPartitionedCall/model/conv2d/Conv2D` becomes `model/conv2d/Conv2D`, if that is free."""
    names: dict[str, str] = {}
    taken = set(nodes)
    for name in nodes:
        *scopes, last = name.split("/")
        short = "/".join([*(scope for scope in scopes if "PartitionedCall" not in scope), last])
        names[name] = name if short in taken else short
        taken.add(short)

    def renamed(node: Node) -> Node:
        ports = (reference.partition(":") for reference in node.inputs)
        inputs = tuple(names.get(name, name) + colon + port for name, colon, port in ports)
        return replace(node, name=names[node.name], inputs=inputs)

    return {names[name]: renamed(node) for name, node in nodes.items()}
