"""ONNX Runtime, which starts in a tenth of TensorFlow's time, and has int8 matrix products for every processor."""

import os
from collections.abc import Callable

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is on by default, and is read as the library loads

_ONLY_FATAL = 4  # a level of logging

Session = Callable[..., list[np.ndarray]]


def session(model: bytes) -> Session:
    """Load a serialized ONNX model, and return the function from its inputs to its outputs.

    The function works in the thread that calls it, and keeps no memory between calls.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = _ONLY_FATAL
    running = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [source.name for source in running.get_inputs()]
    return lambda *values: list(running.run(None, dict(zip(names, values, strict=True))))
