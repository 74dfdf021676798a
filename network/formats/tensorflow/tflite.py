"""A graph as TensorFlow Lite, through TensorFlow's own converter."""

import contextlib
import io
import warnings
from collections.abc import Iterable

import numpy as np

from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.differentiable import Tensor, run_layer
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.lazy_tensorflow import silenced, tf
from yolo2dpu.network.rewrites.spelling_out import spelled_out


def write_tflite(graph: Graph, images: Iterable[np.ndarray] | None = None) -> bytes:
    """Convert a float graph to the bytes of a .tflite file.

    With `images` to calibrate on, TensorFlow Lite quantizes it by its own scheme. Inputs and outputs stay float.
    """

    def network(image: Tensor) -> list[Tensor]:
        """Run the graph in TensorFlow, for the converter to trace."""
        results = spelled_out(graph).walk(run_layer, image)
        return [tf.identity(result) for result in results]

    signature = tf.TensorSpec([1, *graph.input.shape], tf.float32, "image")
    function = tf.function(network, autograph=False).get_concrete_function(signature)
    with silenced(), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        if images is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([as_float(image[None])] for image in images)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        return bytes(converter.convert())
