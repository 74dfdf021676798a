"""A picture's way to its boxes: preprocessing, the DPU and decoding, each as a call of its own."""

import math
from typing import Optional

import numpy as np

from .device.supervisor import open_dpu
from .model.decoder import Decoder, require_thresholds
from .model.detections import Detections
from .model.name_bitmaps import use_packed
from .model.preprocessing import Size, input_table
from .native.checking import library_if_any
from .package import Package


class Inference:
    """The three stages of a package, on the slots of its DPU. The CPU's two are in C where that can be built.

    Call `preprocess` and `dpu.submit` with a free slot, and `decode` with the slot that `dpu.wait` returns.
    Different slots may be worked on in different threads.
    """

    def __init__(self, package: Package, score: float, nms: float, bitstream: Optional[str]) -> None:
        require_thresholds(score, nms)  # before the DPU is opened
        self.dpu = open_dpu(package, bitstream)
        use_packed(package.folder)
        self._preprocessor = package.model.preprocessor
        self._table = input_table(self.dpu.scales[0])
        self._position = round(math.log2(self.dpu.scales[0]))
        self._library = library_if_any(self._preprocessor, self._position)
        self.is_native = self._library is not None
        self.decoder = Decoder(package.model, score, nms, self._library)

    def preprocess(self, pixels: np.ndarray, slot: int) -> None:
        """Write a picture in BGR or YUYV into a slot's input."""
        if self._library:
            self._library.preprocess(self._preprocessor, pixels, self._position, self.dpu.inputs[slot])
        else:
            self._preprocessor.preprocess_int8(pixels, self._table, self.dpu.inputs[slot])

    def decode(self, slot: int, size: Size) -> Detections:
        """The boxes in a slot's outputs, in the pixels of a picture of `size`."""
        return self.decoder.decode(self.dpu.outputs[slot], self.dpu.scales[1:], size)

    def close(self) -> None:
        """Release the DPU and its memory."""
        self.dpu.close()
