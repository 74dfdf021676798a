"""From a YOLOv3 model to a PYNQ-Z2.

The public surface is the names below, `yolo2dpu.board`'s, and the command lines. Every module whose name
starts with an underscore is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolo2dpu.board import Detection
    from yolo2dpu.common._errors import UserError
    from yolo2dpu.pipeline._doit import build
    from yolo2dpu.pipeline._inference import Network, load

__all__ = ["Detection", "Network", "UserError", "build", "load"]

# Imported on first use, because some of them bring TensorFlow with them.
_HOMES = {
    "Detection": "board",
    "Network": "pipeline._inference",
    "UserError": "common._errors",
    "build": "pipeline._doit",
    "load": "pipeline._inference",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
