"""SavedModels and TF1 checkpoints as frozen nodes. Both are only read: no op of theirs is ever run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.tensorflow.cleanup import inlined_nodes, simplified
from yolo2dpu.network.formats.tensorflow.guards import check_file_size, check_protobuf
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, Nodes, check_graph_def, constant, node_of, parse
from yolo2dpu.network.lazy_tensorflow import tf

_MOST_INDEX_BYTES = 4 << 20  # YOLOv3's has under 100 kB
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


class StoredTensors:
    """A checkpoint's .index and .data files. Shapes are checked before anything is read."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        with self._intact():
            check_file_size(Path(f"{prefix}.index"), _MOST_INDEX_BYTES)
            self._reader = tf.train.load_checkpoint(str(prefix))
            self._shapes = self._reader.get_variable_to_shape_map()
            self._types = self._reader.get_variable_to_dtype_map()

    def floats(self, keys: list[str]) -> dict[str, np.ndarray]:
        with self._intact():
            keys = [key for key in keys if self._types[key].is_floating]
            count = sum(math.prod(self._shapes[key]) for key in keys)
            limits.enforce(count, limits.PARAMETERS, f"{self._prefix}, stored values", "Save it without its optimizer.")
            return {key: np.asarray(self._reader.get_tensor(key), np.float32) for key in keys}

    def object_graph(self) -> Message:
        """What TensorFlow 2 says of each stored tensor. It is empty in a checkpoint of TensorFlow 1."""
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

        graph = TrackableObjectGraph()
        if self._shapes.get(_OBJECT_GRAPH) == []:
            with self._intact():
                data = self._reader.get_tensor(_OBJECT_GRAPH)
                check_protobuf(data, graph.DESCRIPTOR, self._prefix)
                graph.ParseFromString(data)
        return graph

    @contextmanager
    def _intact(self) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, FileNotFoundError, DecodeError, LookupError, ValueError, RuntimeError):
            raise UserError(
                f"{self._prefix}.index or {self._prefix}.data-* is missing, truncated or of another model. "
                "Copy all the files."
            ) from None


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
    check_graph_def(meta_graph.graph_def, prefix)
    nodes = inlined_nodes(meta_graph.graph_def)
    plain, _ = simplified(nodes)
    keys = {}
    for node in plain.values():
        if node.op in ("Assign", "AssignVariableOp"):
            restore, _, port = node.inputs[1].partition(":")
            if restore in plain and plain[restore].op == "RestoreV2":
                keys[node.inputs[0]] = plain[plain[restore].inputs[1]].attributes["value"][int(port or 0)].decode()
    stored = StoredTensors(prefix).floats(list(keys.values())) if keys else {}
    nodes.update({name: constant(name, stored[key]) for name, key in keys.items() if key in stored})
    return nodes


def _needed_by(nodes: Nodes, ends: list[str]) -> Nodes:
    needed: set[str] = set()
    while ends:
        if (name := ends.pop()) not in needed:
            needed.add(name)
            ends += nodes[name].sources
    return Nodes(node for node in nodes.values() if node.name in needed)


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

    return Nodes(map(renamed, nodes.values()))
