"""The tensors in a checkpoint of TensorFlow 1 or 2."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.tensorflow.guards import check_file_size, check_protobuf
from yolo2dpu.network.formats.tensorflow.nodes import Message
from yolo2dpu.network.lazy_tensorflow import tf

_MOST_INDEX_BYTES = 4 << 20  # YOLOv3's has under 100 kB
_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


class Checkpoint:
    """The .index and .data files that share a prefix. Shapes are checked before any values are read."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        with self._refusing_damage():
            check_file_size(Path(f"{prefix}.index"), _MOST_INDEX_BYTES)
            self._reader = tf.train.load_checkpoint(str(prefix))
            self._shapes = self._reader.get_variable_to_shape_map()
            self._types = self._reader.get_variable_to_dtype_map()

    def read_floats(self, keys: list[str]) -> dict[str, np.ndarray]:
        """Read the tensors of those keys as float32, leaving out any that are not floating-point."""
        with self._refusing_damage():
            keys = [key for key in keys if self._types[key].is_floating]
            count = sum(math.prod(self._shapes[key]) for key in keys)
            limits.enforce(count, limits.PARAMETERS, f"{self._prefix}, stored values", "Save it without its optimizer.")
            return {key: np.asarray(self._reader.get_tensor(key), np.float32) for key in keys}

    def read_object_graph(self) -> Message:
        """Read the message in which TensorFlow 2 names each tensor's variable. With TensorFlow 1 it is empty."""
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

        graph = TrackableObjectGraph()
        if self._shapes.get(_OBJECT_GRAPH_KEY) == []:  # it is stored as one string
            with self._refusing_damage():
                data = self._reader.get_tensor(_OBJECT_GRAPH_KEY)
                check_protobuf(data, graph.DESCRIPTOR, self._prefix)
                graph.ParseFromString(data)
        return graph

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        """Turn the exceptions that a missing or damaged file causes into a `UserError`."""
        try:
            yield
        except (tf.errors.OpError, FileNotFoundError, DecodeError, LookupError, ValueError, RuntimeError):
            raise UserError(
                f"{self._prefix}.index or {self._prefix}.data-* is missing, truncated or of another model. "
                "Copy all the files."
            ) from None
