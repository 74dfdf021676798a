"""What runs on the PYNQ-Z2. It imports nothing else of the project, and is valid Python 3.5."""

from ._decoder import Detection
from ._detector import Detector
from ._errors import BoardError

__all__ = ["BoardError", "Detection", "Detector"]
