"""SavedModels and TensorFlow 1 checkpoints as frozen nodes. Both are only read: no op of theirs is ever run."""

from dataclasses import replace
from pathlib import Path

from yolo2dpu.network.formats.tensorflow.checkpoints import Checkpoint
from yolo2dpu.network.formats.tensorflow.cleanup import simplify
from yolo2dpu.network.formats.tensorflow.inlining import inlined_nodes
from yolo2dpu.network.formats.tensorflow.nodes import Message, Nodes, check_graph_def, constant, node_of, parse_file
from yolo2dpu.network.formats.tensorflow.traversal import subgraph
from yolo2dpu.network.lazy_tensorflow import tf


def read_checkpoint(meta: Path) -> Nodes:
    """Read the graph in a checkpoint's .meta file, with the values in the files beside it as constants."""
    meta_graph = parse_file(meta, tf.compat.v1.MetaGraphDef(), "a checkpoint's .meta file")
    return _frozen_nodes(meta_graph, meta.with_suffix(""))


def read_saved_model(folder: Path) -> Nodes:
    """Read the serving graph of a SavedModel, with its variables as constants."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    meta_graphs = parse_file(folder / "saved_model.pb", SavedModel(), "a SavedModel").meta_graphs
    serving = [candidate for candidate in meta_graphs if "serve" in candidate.meta_info_def.tags]
    meta_graph = serving[0] if serving else meta_graphs[0]
    nodes = _frozen_nodes(meta_graph, folder / "variables" / "variables")
    signatures = {key: value for key, value in meta_graph.signature_def.items() if not key.startswith("__")}
    if signatures:  # each has its own copy of the network
        signature = signatures.get("serving_default") or signatures[min(signatures)]
        nodes = subgraph(nodes, [node_of(output.name) for output in signature.outputs.values()])
    return _without_call_scopes(nodes)


def _frozen_nodes(meta_graph: Message, prefix: Path) -> Nodes:
    """The nodes of a MetaGraphDef, with each float variable replaced by its value in the checkpoint at `prefix`."""
    check_graph_def(meta_graph.graph_def, prefix)
    nodes = inlined_nodes(meta_graph.graph_def)
    keys = _checkpoint_keys(nodes)
    if not keys:
        return nodes
    stored = Checkpoint(prefix).read_floats(list(keys.values()))
    for variable, key in keys.items():
        if key in stored:
            nodes.add(constant(variable, stored[key]))
    return nodes


def _checkpoint_keys(nodes: Nodes) -> dict[str, str]:
    """Each variable's key in the checkpoint, as the graph's own restore ops give it."""
    nodes, _ = simplify(nodes)
    keys = {}
    for node in nodes.values():
        if node.op not in ("Assign", "AssignVariableOp"):
            continue
        variable, value = node.inputs[:2]
        source, _, port = value.partition(":")
        if source in nodes and nodes[source].op == "RestoreV2":
            restored_keys = nodes[nodes[source].inputs[1]].attributes["value"]  # one for each of its outputs
            keys[variable] = restored_keys[int(port or 0)].decode()
    return keys


def _without_call_scopes(nodes: Nodes) -> Nodes:
    """Shorten names like `StatefulPartitionedCall/model/conv2d/Conv2D` to `model/conv2d/Conv2D`, where that is free."""
    new_names: dict[str, str] = {}
    taken = set(nodes)
    for name in nodes:
        *scopes, last = name.split("/")
        kept_scopes = [scope for scope in scopes if "PartitionedCall" not in scope]
        short = "/".join([*kept_scopes, last])
        new_names[name] = name if short in taken else short
        taken.add(short)

    def renamed(reference: str) -> str:
        """A reference to the same output under its node's new name."""
        name, colon, port = reference.partition(":")
        return new_names.get(name, name) + colon + port

    return Nodes(
        replace(node, name=new_names[node.name], inputs=tuple(map(renamed, node.inputs))) for node in nodes.values()
    )
