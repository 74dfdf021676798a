"""TensorFlow, which takes seconds to import, and so is imported when `tf` is first used. Its chatter is hidden."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN is left as TensorFlow sets it. Forced on without AVX-512, it convolves a batch of one 500 times more slowly.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "true")  # its own never gives memory back
os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "true")  # so that a session can have fewer threads than the rest


@contextmanager
def silenced() -> Iterator[None]:
    """Discard all that is written to standard error in the block.

    Some of TensorFlow's C++ writes whatever the log level, so the file descriptor itself is swapped.
    """
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextmanager
def _without_keras() -> Iterator[None]:
    """Make `import keras` fail in the block, unless Keras is loaded already. It can be imported afterwards.

    TensorFlow imports Keras if it can, which takes a third of its start.
    """
    modules: dict[str, Any] = sys.modules
    modules.setdefault("keras", None)
    try:
        yield
    finally:
        if modules["keras"] is None:
            del modules["keras"]


@cache
def _imported() -> Any:
    """Import TensorFlow quietly, once, and return the module."""
    with silenced(), _without_keras():
        import tensorflow

        tensorflow.config.list_physical_devices()  # the search for a GPU prints too
    tensorflow.get_logger().setLevel("ERROR")
    return tensorflow


class _OnFirstUse:
    """Stands in for the `tensorflow` module, and imports it when an attribute is first read."""

    _importing = threading.Lock()  # or two threads would each put back the other's silenced descriptor

    def __getattr__(self, name: str) -> Any:
        with self._importing:
            value = getattr(_imported(), name)
            setattr(self, name, value)
        return value


tf: Any = _OnFirstUse()
