"""From a YOLO model to a PYNQ-Z2.

The public surface is the names below, `yolo2dpu.board`'s, and the command lines. Every module whose name
starts with an underscore is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolo2dpu.board import Detection
    from yolo2dpu.common._errors import UserError
    from yolo2dpu.pipeline._doit import build
    from yolo2dpu.pipeline._figures import Figures, figures
    from yolo2dpu.pipeline._inference import Network, draw, load

    __version__: str

__all__ = ["Detection", "Figures", "Network", "UserError", "build", "draw", "figures", "load"]

# Imported on first use, because some of them bring TensorFlow with them.
_HOMES = {
    "Detection": "board",
    "Figures": "pipeline._figures",
    "Network": "pipeline._inference",
    "UserError": "common._errors",
    "build": "pipeline._doit",
    "draw": "pipeline._inference",
    "figures": "pipeline._figures",
    "load": "pipeline._inference",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return _import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
