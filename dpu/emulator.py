"""A DPU that runs a kernel's instructions one by one, in the order of the file.

It shares no arithmetic with the simulator, which runs the graph, so that their agreement means something.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yolo2dpu.dpu import addresses, isa
from yolo2dpu.dpu.addresses import Inits, Windowed, WindowInit
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.isa import Convolve, Depthwise, Elementwise, Fault, Load, Pooling, PoolInit, Save
from yolo2dpu.dpu.kernel import Kernel, Node

# An average is the sum, times the first number, shifted right by the second. The key is the window's width.
_AVERAGES = {2: (1, 2), 3: (7, 6), 4: (1, 4), 5: (10, 8), 6: (7, 8), 7: (21, 10), 8: (1, 6)}
_WIDEST_SHIFT = 31


def _round(values: np.ndarray, shift: int) -> np.ndarray:
    shifted = (values + (1 << shift - 1)) >> shift if shift > 0 else values << -shift
    return np.asarray(np.minimum(np.maximum(shifted, -128), 127))


def _finish(sums: np.ndarray, bias: np.ndarray, shift_bias: int, shift_cut: int, act: int) -> np.ndarray:
    if max(shift_bias, shift_cut) > _WIDEST_SHIFT or act not in (isa.NO_ACTIVATION, isa.RELU, isa.LEAKY, isa.RELU6):
        raise Fault("it has a shift or an activation that does not exist")
    sums = sums + (bias.astype(np.int64) << shift_bias)
    if act == isa.LEAKY:
        return _round(np.where(sums < 0, 26 * sums, sums << 8), shift_cut + 8)
    result = _round(np.maximum(sums, 0) if act else sums, shift_cut)
    return np.minimum(result, 96) if act == isa.RELU6 else result


def _left_shift(code: int) -> int:
    return code if code < 8 else 8 - code


class Machine:
    """The banks start as noise, so that a program which reads what it never wrote goes wrong."""

    def __init__(self, dpu: Dpu, parameters: bytes, io: np.ndarray) -> None:
        self._dpu, self._inits = dpu, Inits()
        self._regions = {isa.PARAMETERS: np.frombuffer(parameters, np.int8), isa.IO: io}
        cells = (dpu.bias_bank + 1) * BANK_WORDS, dpu.input_parallel
        self._cells = np.random.default_rng(0).integers(-128, 128, cells, np.int8)
        # The CONVs of a strip differ only in their weights, so the last window is kept until its banks change.
        self._patches: tuple[tuple[int, ...], np.ndarray] | None = None

    def execute(self, instructions: Iterable[isa.Instruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Load():
                    self._load(instruction)
                case Save():
                    self._save(instruction)
                case Convolve():
                    self._convolve(instruction)
                case Depthwise():
                    self._depthwise(instruction)
                case Pooling():
                    self._pool(instruction)
                case Elementwise():
                    self._elementwise(instruction)
                case isa.End():
                    return
                case _:
                    self._inits.set(instruction)
                    self._patches = None if isinstance(instruction, isa.ConvInit) else self._patches

    def _write(self, bank: int, cells: np.ndarray, values: np.ndarray) -> None:
        self._cells[cells.ravel()] = values.reshape(cells.size, -1)
        if self._patches and bank // self._dpu.pixel_parallel == self._patches[0][0] // self._dpu.pixel_parallel:
            self._patches = None

    def _read(self, cells: np.ndarray) -> np.ndarray:
        """The last axis of `cells` becomes channels."""
        return self._cells.take(cells, axis=0).reshape(*cells.shape[:-1], cells.shape[-1] * self._dpu.input_parallel)

    def _load(self, load: Load) -> None:
        cells = addresses.transfer_cells(load, self._dpu)
        offsets, real = addresses.transfer_bytes(load, self._dpu)
        offsets = offsets if real is None else np.where(real, offsets, 0)
        region = self._regions.get(load.register)
        if region is None or offsets.max() >= len(region) or load.mean_mode:
            raise Fault("a LOAD reads outside the kernel's memory")
        values = np.zeros((load.length, cells.shape[1] * self._dpu.input_parallel), np.int8)
        values[:, : load.channels] = region.take(offsets) if real is None else region.take(offsets) * real
        self._write(load.bank, cells, values)

    def _save(self, save: Save) -> None:
        values = self._read(addresses.transfer_cells(save, self._dpu))
        offsets, _ = addresses.transfer_bytes(save, self._dpu)
        if save.register != isa.IO or offsets[-1, -1] >= len(self._regions[isa.IO]):
            raise Fault("a SAVE writes outside the IO region")
        self._regions[isa.IO][offsets] = values[:, : save.channels]

    def _taps(self, instruction: Windowed, init: WindowInit, padding: int, dtype: type) -> np.ndarray:
        """[rows, length, kh, kw, channels]"""
        if init.rows > self._dpu.pixel_parallel // (1 if isinstance(instruction, Convolve) else 2):
            raise Fault(f"a {instruction.mnemonic} has more rows than its engine")
        size, real, cells = addresses.window(instruction, init, self._dpu)
        pixels: np.ndarray = np.full((*size, instruction.groups * self._dpu.input_parallel), padding, dtype)
        pixels[real] = self._read(cells)
        if not isinstance(instruction, Pooling) and instruction.unused_channels:
            pixels[..., -instruction.unused_channels :] = 0
        taps = sliding_window_view(pixels, (init.kh, init.kw), axis=(0, 1))
        return taps[:: init.sh, :: init.sw].transpose(0, 1, 3, 4, 2)

    def _convolve(self, conv: Convolve) -> None:
        init = self._inits.window(conv)
        assert isinstance(init, isa.ConvInit)
        weights, bias = map(self._read, addresses.parameter_cells(conv, init, self._dpu))
        key = conv.in_bank, conv.in0, conv.in1, conv.in2, conv.in3, conv.length, conv.groups, conv.unused_channels
        edges = conv.top, conv.left, conv.bottom, conv.right
        if self._patches is None or self._patches[0] != key + edges:
            # Floats are for speed alone: each of these types holds every sum of that length exactly.
            exact = np.float32 if weights.shape[1] <= 1024 else np.float64
            self._patches = key + edges, self._taps(conv, init, 0, exact).reshape(init.rows * conv.length, -1)
        patches = self._patches[1]
        sums = (patches @ weights.astype(patches.dtype).T).astype(np.int64)
        result = _finish(sums, bias, init.shift_bias, init.shift_cut, init.act)
        self._write(conv.out_bank, addresses.result_cells(conv, init, self._dpu), result)

    def _depthwise(self, conv: Depthwise) -> None:
        init = self._inits.window(conv)
        assert isinstance(init, isa.DepthwiseInit)
        if conv.act == isa.LEAKY:
            raise Fault("a DPTWISE has a leaky ReLU, which does not exist")
        weights, bias = map(self._read, addresses.parameter_cells(conv, init, self._dpu))
        kernel = weights.reshape(init.kh, init.kw, -1).astype(np.int32)
        sums = np.einsum("yxijc,ijc->yxc", self._taps(conv, init, 0, np.int32), kernel)
        result = _finish(sums, bias, init.shift_bias, init.shift_cut, conv.act)
        self._write(conv.out_bank, addresses.result_cells(conv, init, self._dpu), result)

    def _pool(self, pool: Pooling) -> None:
        init = self._inits.window(pool)
        assert isinstance(init, PoolInit)
        if init.type == isa.MAX_POOL:
            values, shift = self._taps(pool, init, -128, np.int32).max(axis=(2, 3)), 0
        elif init.type == isa.AVERAGE_POOL and init.kw in _AVERAGES:
            times, shift = _AVERAGES[init.kw]
            values = self._taps(pool, init, 0, np.int32).sum(axis=(2, 3)) * times
        else:
            raise Fault("it has a kind of POOL that does not exist")
        result = _round(values, shift - _left_shift(init.shift))
        self._write(pool.out_bank, addresses.result_cells(pool, init, self._dpu), result)

    def _elementwise(self, add: Elementwise) -> None:
        sources, cells = addresses.elementwise_cells(add, self._inits, self._dpu)
        shifts = [operand.shift_read for operand in self._inits.operands(add)]
        guarded = [4 * self._read(each).astype(np.int32) >> shift for each, shift in zip(sources, shifts, strict=True)]
        total = np.sum(guarded, axis=0)
        self._write(
            add.out_bank, cells, _round(np.maximum(total, 0) if add.act else total, 2 - _left_shift(add.shift_write))
        )


class Emulator:
    """A kernel with its memory, as the board's library holds a task."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.io = np.random.default_rng(1).integers(-128, 128, kernel.io_bytes, np.int8)
        self._machine = Machine(kernel.dpu, kernel.parameters, self.io)

    def tensor(self, index: int) -> np.ndarray:
        """A view: its memory is used again once nothing needs it."""
        return self.kernel.tensors[index].view(self.io)

    def run_node(self, node: Node) -> None:
        try:
            self._machine.execute(node.instructions)
        except Fault as fault:
            raise Fault(f"in node {node.name}, {fault}") from None

    def run(self) -> None:
        for node in self.kernel.nodes:
            self.run_node(node)
