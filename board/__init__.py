"""What runs on the PYNQ-Z2. It imports nothing else of the project, and is valid Python 3.5."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .detector import Detector, draw
    from .errors import BoardError
    from .model.detections import Detection, Detections

__all__ = ["BoardError", "Detection", "Detections", "Detector", "draw"]
_HOMES = {
    "BoardError": ".errors",
    "Detection": ".model.detections",
    "Detections": ".model.detections",
    "Detector": ".detector",
    "draw": ".detector",
}


class _Lazy(ModuleType):
    """Listing a folder should not wait for OpenCV, and Python 3.5 has no `__getattr__` for modules."""

    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError("module {!r} has no attribute {!r}".format(__name__, name))
        return getattr(import_module(_HOMES[name], __name__), name)


sys.modules[__name__].__class__ = _Lazy
