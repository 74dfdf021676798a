"""A DPU that runs a kernel's instructions one by one, in the order of the file.

It shares no arithmetic with the simulator, which runs the graph, so that their agreement means something.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from yolo2dpu.dpu import addresses, isa
from yolo2dpu.dpu.addresses import Inits, Windowed, WindowInit
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.isa import Convolve, Depthwise, Elementwise, Fault, Load, Pooling, PoolInit, Save
from yolo2dpu.dpu.kernel import Kernel, Node

# An average is the sum, times the first number, shifted right by the second. The key is the window's width.
_AVERAGES = {2: (1, 2), 3: (7, 6), 4: (1, 4), 5: (10, 8), 6: (7, 8), 7: (21, 10), 8: (1, 6)}
_WIDEST_SHIFT = 31
# The hardware's arithmetic. The simulator has its own copy of these numbers, on purpose.
_LOWEST = -128
_HIGHEST = 127
_LEAKY_SLOPE = 26  # over 2 ** _LEAKY_SHIFT
_LEAKY_SHIFT = 8
_RELU6_CAP = 96
_GUARD_BITS = 2  # that an ELEW keeps below its operands' step
_FLOAT32_TERMS = 1024  # products of two int8 values whose sum is always exact in float32


def random_bytes(shape: int | tuple[int, ...], seed: int) -> np.ndarray:
    """Seeded noise over all of int8."""
    return np.random.default_rng(seed).integers(_LOWEST, _HIGHEST + 1, shape, np.int8)


def _round(values: np.ndarray, shift: int) -> np.ndarray:
    """Shift integers right, rounding ties up, or left if `shift` is negative, and saturate them to int8's range."""
    if shift > 0:
        half = 1 << (shift - 1)
        shifted = (values + half) >> shift
    else:
        shifted = values << -shift
    return np.asarray(np.minimum(np.maximum(shifted, _LOWEST), _HIGHEST))


def _requantize(sums: np.ndarray, bias: np.ndarray, shift_bias: int, shift_cut: int, act: int) -> np.ndarray:
    """Turn a CONV's or a DPTWISE's sums into results: add the bias, apply the activation, and round to int8's range."""
    if max(shift_bias, shift_cut) > _WIDEST_SHIFT or act not in (isa.NO_ACTIVATION, isa.RELU, isa.LEAKY, isa.RELU6):
        raise Fault("it has a shift or an activation that does not exist")
    sums = sums + (bias.astype(np.int64) << shift_bias)
    if act == isa.NO_ACTIVATION:
        return _round(sums, shift_cut)
    if act == isa.LEAKY:
        return _round(np.where(sums < 0, _LEAKY_SLOPE * sums, sums << _LEAKY_SHIFT), shift_cut + _LEAKY_SHIFT)
    result = _round(np.maximum(sums, 0), shift_cut)
    return np.minimum(result, _RELU6_CAP) if act == isa.RELU6 else result


def _left_shift(code: int) -> int:
    """Decode a POOL's `shift` or an ELEW's `shift_write` as a shift to the left, negative for one to the right."""
    return code if code < isa.RIGHT_SHIFT else isa.RIGHT_SHIFT - code


class _Patches(NamedTuple):
    """The input of a CONV as a matrix with one row for each pixel of the result (im2col), and where it was read."""

    bank_group: int
    window_fields: tuple[int, ...]
    matrix: np.ndarray


class Machine:
    """A DPU's banks and engines, with the two regions of memory that its instructions address.

    The banks start as noise, so that a program which reads what it never wrote goes wrong.
    """

    def __init__(self, dpu: Dpu, parameters: bytes, io: np.ndarray) -> None:
        self._dpu = dpu
        self._inits = Inits()
        self._regions = {isa.PARAMETERS: np.frombuffer(parameters, np.int8), isa.IO: io}
        self._cells = random_bytes((dpu.cells, dpu.input_parallel), seed=0)
        # The CONVs of a strip differ only in their weights, so the last input is kept until its banks change.
        self._patches: _Patches | None = None

    def execute(self, instructions: Iterable[isa.Instruction]) -> None:
        """Carry out instructions one by one, up to any END. Waits and posts are ignored."""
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
                case isa.ConvInit():
                    self._inits.set(instruction)
                    self._patches = None
                case _:
                    self._inits.set(instruction)

    def _write(self, bank: int, cells: np.ndarray, values: np.ndarray) -> None:
        """Store a word of values in each cell, and drop any kept CONV input from the group of banks that has `bank`."""
        self._cells[cells.ravel()] = values.reshape(cells.size, -1)
        if self._patches and bank // self._dpu.pixel_parallel == self._patches.bank_group:
            self._patches = None

    def _read(self, cells: np.ndarray) -> np.ndarray:
        """Read cells' words. The last axis of `cells` becomes one of channels, with each word's end to end."""
        return self._cells.take(cells, axis=0).reshape(*cells.shape[:-1], cells.shape[-1] * self._dpu.input_parallel)

    def _load(self, load: Load) -> None:
        """Carry out a LOAD. The rest of each burst's last word, and any padding, become zeros."""
        cells = addresses.transfer_cells(load, self._dpu)
        offsets, real = addresses.transfer_bytes(load, self._dpu)
        if real is not None:  # the address of a byte of padding may lie outside the region
            offsets = np.where(real, offsets, 0)
        last_offset = offsets[-1, -1] if real is None else offsets.max()
        region = self._regions.get(load.register)
        if region is None or last_offset >= len(region) or load.mean_mode:
            raise Fault("a LOAD reads outside the kernel's memory")
        fetched = region.take(offsets)
        if real is not None:
            fetched[~real] = 0
        values = np.zeros((load.length, cells.shape[1] * self._dpu.input_parallel), np.int8)
        values[:, : load.channels] = fetched
        self._write(load.bank, cells, values)

    def _save(self, save: Save) -> None:
        """Carry out a SAVE, which leaves the bytes between its bursts as they are."""
        values = self._read(addresses.transfer_cells(save, self._dpu))
        offsets, _ = addresses.transfer_bytes(save, self._dpu)
        if save.register != isa.IO or offsets[-1, -1] >= len(self._regions[isa.IO]):
            raise Fault("a SAVE writes outside the IO region")
        self._regions[isa.IO][offsets] = values[:, : save.channels]

    def _taps(self, instruction: Windowed, init: WindowInit, padding: int, dtype: type) -> np.ndarray:
        """[rows, length, kh, kw, channels]: the values under each window of an instruction, padded with `padding`."""
        most_rows = self._dpu.pixel_parallel if isinstance(instruction, Convolve) else self._dpu.misc_rows
        if init.rows > most_rows:
            raise Fault(f"a {instruction.mnemonic} has more rows than its engine")
        size, real, cells = addresses.window(instruction, init, self._dpu)
        pixels: np.ndarray = np.full((*size, instruction.groups * self._dpu.input_parallel), padding, dtype)
        pixels[real] = self._read(cells)
        if not isinstance(instruction, Pooling) and instruction.unused_channels:
            pixels[..., -instruction.unused_channels :] = 0
        down, across, along = pixels.strides
        shape = init.rows, instruction.length, init.kh, init.kw, pixels.shape[2]
        return np.ndarray(shape, dtype, pixels, strides=(init.sh * down, init.sw * across, down, across, along))

    def _convolve(self, conv: Convolve) -> None:
        """Carry out a CONV, as the product of its input's patches and the filters in the weight banks."""
        init = self._inits.window(conv)
        assert isinstance(init, isa.ConvInit)
        weights, bias = map(self._read, addresses.parameter_cells(conv, init, self._dpu))
        patches = self._patch_matrix(conv, init, terms=weights.shape[1])
        sums = (patches @ weights.astype(patches.dtype).T).astype(np.int64)
        result = _requantize(sums, bias, init.shift_bias, init.shift_cut, init.act)
        self._write(conv.out_bank, addresses.result_cells(conv, init, self._dpu), result)

    def _patch_matrix(self, conv: Convolve, init: isa.ConvInit, terms: int) -> np.ndarray:
        """[pixels, terms]: the values under each of a CONV's windows, read anew only if the last CONV's were others."""
        place = conv.in_bank, conv.in0, conv.in1, conv.in2, conv.in3, conv.length, conv.groups, conv.unused_channels
        window_fields = (*place, conv.top, conv.left, conv.bottom, conv.right)
        if self._patches is None or self._patches.window_fields != window_fields:
            # Floats are for speed alone: each of these types holds every sum of that length exactly.
            exact = np.float32 if terms <= _FLOAT32_TERMS else np.float64
            matrix = self._taps(conv, init, 0, exact).reshape(init.rows * conv.length, -1)
            self._patches = _Patches(conv.in_bank // self._dpu.pixel_parallel, window_fields, matrix)
        return self._patches.matrix

    def _depthwise(self, conv: Depthwise) -> None:
        """Carry out a DPTWISE: each channel of each window, times that channel's own weights."""
        init = self._inits.window(conv)
        assert isinstance(init, isa.DepthwiseInit)
        if conv.act == isa.LEAKY:
            raise Fault("a DPTWISE has a leaky ReLU, which does not exist")
        weights, bias = map(self._read, addresses.parameter_cells(conv, init, self._dpu))
        filters = weights.reshape(init.kh, init.kw, -1).astype(np.int32)
        sums = np.einsum("yxijc,ijc->yxc", self._taps(conv, init, 0, np.int32), filters)
        result = _requantize(sums, bias, init.shift_bias, init.shift_cut, conv.act)
        self._write(conv.out_bank, addresses.result_cells(conv, init, self._dpu), result)

    def _pool(self, pool: Pooling) -> None:
        """Carry out a POOL. An average is a multiplication by a fixed fraction, and not a true division."""
        init = self._inits.window(pool)
        assert isinstance(init, PoolInit)
        if init.type == isa.MAX_POOL:
            values = self._taps(pool, init, _LOWEST, np.int32).max(axis=(2, 3))
            shift = 0
        elif init.type == isa.AVERAGE_POOL and init.kw in _AVERAGES:
            times, shift = _AVERAGES[init.kw]
            values = self._taps(pool, init, 0, np.int32).sum(axis=(2, 3)) * times
        else:
            raise Fault("it has a kind of POOL that does not exist")
        result = _round(values, shift - _left_shift(init.shift))
        self._write(pool.out_bank, addresses.result_cells(pool, init, self._dpu), result)

    def _elementwise(self, add: Elementwise) -> None:
        """Carry out an ELEW: shift each operand right with two guard bits, add, and round once."""
        sources, cells = addresses.elementwise_cells(add, self._inits, self._dpu)
        shifts = [operand.shift_read for operand in self._inits.operands(add)]
        guarded = [
            (self._read(source).astype(np.int32) << _GUARD_BITS) >> shift
            for source, shift in zip(sources, shifts, strict=True)
        ]
        total = np.sum(guarded, axis=0)
        if add.act == isa.RELU:
            total = np.maximum(total, 0)
        self._write(add.out_bank, cells, _round(total, _GUARD_BITS - _left_shift(add.shift_write)))


class Emulator:
    """A kernel with its memory, as the board's library holds a task. The IO region starts as noise."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.io = random_bytes(kernel.io_bytes, seed=1)
        self._machine = Machine(kernel.dpu, kernel.parameters, self.io)

    def tensor(self, index: int) -> np.ndarray:
        """A view of the kernel's nth tensor, to write or to read. Later nodes may reuse an inner tensor's memory."""
        return self.kernel.tensors[index].view(self.io)

    def run_node(self, node: Node) -> None:
        """Run one node's instructions. One that no DPU could run is a `Fault` that names the node."""
        try:
            self._machine.execute(node.instructions)
        except Fault as fault:
            raise Fault(f"in node {node.name}, {fault}") from None

    def run(self) -> None:
        """Run all the nodes, on whatever the input tensor holds."""
        for node in self.kernel.nodes:
            self.run_node(node)
