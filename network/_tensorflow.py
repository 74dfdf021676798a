"""TensorFlow, imported without its start-up chatter. Import it from here, and only when needed."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if (
    platform.machine() == "x86_64"
):  # TensorFlow turns it on only with AVX-512, but it trains a third faster without, too
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


@contextmanager
def silenced() -> Iterator[None]:
    """Some of TensorFlow's C++ writes whatever the log level, so the descriptor itself is swapped."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


with silenced():
    import tensorflow as tf

    tf.config.list_physical_devices()

tf.get_logger().setLevel("ERROR")

__all__ = ["silenced", "tf"]
