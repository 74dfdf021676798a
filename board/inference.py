"""A picture's way to its boxes: preprocessing, the DPU and decoding, each as a call of its own."""

import math
from typing import Optional, Tuple

import numpy as np

from .device.supervisor import SLOTS, open_dpu
from .model.decoder import Decoder, require_thresholds
from .model.detections import Detections
from .model.name_bitmaps import use_packed
from .model.preprocessing import Size, input_table, size_of
from .model.tiling import tile_count, tiles_of
from .native.checking import library_if_any
from .package import Package
from .rates import workload_of

_TILES_BYTES = 96 << 20  # for the tensors of all slots. Frames of many tiles get fewer slots, and overlap less


class Inference:
    """The three stages of a package, on the slots of its DPU. The CPU's two are in C where that can be built.

    Call `preprocess` and `submit` with a free one of the `slots`, and `decode` with the slot that `wait` returns.
    Different slots may be worked on in different threads. A slot here holds a frame, so it is one of the DPU's for each
    tile. The DPU then has a whole frame's work queued while the sinks are busy with the frame before.
    """

    def __init__(self, package: Package, score: float, nms: float, bitstream: Optional[str]) -> None:
        require_thresholds(score, nms)  # before the DPU is opened
        self._tiling = package.model.tiling
        self._runs = tile_count(self._tiling)
        self.slots = SLOTS
        if self._tiling:
            frame_bytes = self._runs * workload_of(package.model).tensor_bytes
            self.slots = min(max(_TILES_BYTES // frame_bytes, 1), SLOTS)
        self.dpu = open_dpu(package, bitstream, self.slots * self._runs)
        use_packed(package.folder)
        self._preprocessor = package.model.preprocessor
        self._table = input_table(self.dpu.scales[0])
        self._position = round(math.log2(self.dpu.scales[0]))
        self._library = library_if_any(self._preprocessor, self._position)
        self.is_native = self._library is not None
        self.decoder = Decoder(package.model, score, nms, self._library)

    def preprocess(self, pixels: np.ndarray, slot: int) -> None:
        """Write a picture in BGR or YUYV into a slot's inputs, a tile into each."""
        for tile, dpu_slot in zip(tiles_of(self._tiling, size_of(pixels)), self._dpu_slots(slot)):
            out = self.dpu.inputs[dpu_slot]
            if self._library:
                self._library.preprocess(self._preprocessor, tile.cut(pixels), self._position, out)
            else:
                self._preprocessor.preprocess_int8(tile.cut(pixels), self._table, out)

    def submit(self, slot: int) -> None:
        """Queue the runs on a slot's inputs, and return at once. Call it from one thread at a time."""
        for dpu_slot in self._dpu_slots(slot):
            self.dpu.submit(dpu_slot)

    def wait(self) -> Tuple[int, float]:
        """Wait for the oldest submitted slot, and return it and the DPU's own seconds for all its runs."""
        seconds = 0.0
        for _ in range(self._runs):
            dpu_slot, run_seconds = self.dpu.wait()
            seconds += run_seconds
        return dpu_slot // self._runs, seconds

    def decode(self, slot: int, size: Size) -> Detections:
        """The boxes in a slot's outputs, in the pixels of a picture of `size`."""
        outputs = [self.dpu.outputs[dpu_slot] for dpu_slot in self._dpu_slots(slot)]
        return self.decoder.decode_tiles(outputs, self.dpu.scales[1:], tiles_of(self._tiling, size))

    def close(self) -> None:
        """Release the DPU and its memory."""
        self.dpu.close()

    def _dpu_slots(self, slot: int) -> range:
        """The DPU's slots that hold the tiles of one frame's slot."""
        return range(slot * self._runs, (slot + 1) * self._runs)
