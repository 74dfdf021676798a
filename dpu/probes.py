"""A debug kernel of probes: small nodes that each run one sample instruction on noise, and save what it wrote.

The whole IO region is the kernel's input, and the host fills it with noise. So a probe's result also shows a word or
a byte that its instruction should have left alone.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yolo2dpu.dpu import isa
from yolo2dpu.dpu.compiler.order import Program
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.kernel import Kernel, Node, Tensor, TensorRole
from yolo2dpu.dpu.probe_samples import ALIGNMENT, Sample
from yolo2dpu.network.graph import Shape

_BLOCK_WORDS = 32  # image banks are filled and saved in blocks of this size
_LONGEST_LOAD = 256  # in words, of parameters
_READER_SHIFT_CUT = 8  # a seen one, at which random weights use most of int8
_NOISE_RMS = 74  # of bytes that are uniform over int8
_RESULT_RMS = 40  # few such results saturate


def probe_kernel(samples: Sequence[Sample], model: Kernel) -> Kernel:
    """A debug kernel with a node for each sample, in their order, and with the name and the DPU of the kernel `model`.

    The first node lists the input, which is tensor 0, and the last one's result counts as the output.
    """
    builder = _Builder(model.dpu)
    results = []
    nodes = []
    for number, sample in enumerate(samples):
        code, result = builder.probe(sample)
        results.append(result)
        result_index = len(results)
        inputs = (0,) if number == 0 else (result_index,)  # every node must list an input
        nodes.append(Node(f"probe{number}", 0, inputs, (result_index,), (), isa.encode(code)))
    results[-1] = replace(results[-1], role=TensorRole.OUTPUT)
    noise = builder.whole_region()
    parameters = bytes(builder.parameters) + bytes(ALIGNMENT)  # the board's library refuses a kernel with none
    return replace(
        model, debug=True, io_bytes=noise.end, tensors=(noise, *results), nodes=tuple(nodes), parameters=parameters
    )


class _Builder:
    """Writes the code of probes, and gives each of their transfers a place of its own in memory."""

    def __init__(self, dpu: Dpu) -> None:
        self._dpu = dpu
        self._block_bytes = _BLOCK_WORDS * dpu.input_parallel
        self._blocks_taken = 0
        self._random = np.random.default_rng(0)
        self._parameter_offsets: dict[tuple[int, int, float], int] = {}
        self.parameters = bytearray()

    def whole_region(self) -> Tensor:
        """The input tensor, which covers all of the IO region that the probes so far use."""
        return self._tensor(TensorRole.INPUT, 0, self._blocks_taken)

    def probe(self, sample: Sample) -> tuple[list[isa.Instruction], Tensor]:
        """The instructions of one sample's probe, up to its END, and the tensor that then holds its result."""
        sample = sample._replace(instruction=self._placed(sample.instruction))
        instruction = sample.instruction
        reads, writes = sample.accesses(self._dpu)
        image_cells = np.concatenate([reads[reads < self._dpu.image_banks * BANK_WORDS], writes])
        reader = _reader_of_first_group(sample, self._dpu)
        if reader:
            _, writes = reader.accesses(self._dpu)
            image_cells = np.concatenate([image_cells, writes])
        code: list[isa.Instruction] = [*self._parameter_loads(sample)]
        for block in _blocks(image_cells):
            code.append(self._block_transfer(isa.Load, block, self._take(1)))
        written = _blocks(writes)
        if isinstance(instruction, isa.Save):
            start = instruction.ddr - instruction.ddr % ALIGNMENT
            result = self._tensor(TensorRole.INNER, start, self._blocks_for(instruction))
        else:
            result = self._tensor(TensorRole.INNER, self._take(len(written)), len(written))
        if isinstance(instruction, isa.Load):  # only another engine can order two LOADs to the same words
            code += self._saves(written, result)
        code += [*map(replace, sample.inits), replace(instruction)]  # copies, since `Program` sets their flags
        if reader:
            code += [*self._parameter_loads(reader), *reader.inits, reader.instruction]
        code += self._saves(written, result)
        program = Program(self._dpu)
        program.append(code)
        (ordered,) = program.finish()
        return ordered, result

    def _placed(self, instruction: isa.Instruction) -> isa.Instruction:
        """A LOAD or a SAVE moved to memory of its own, at the same alignment, and to a bank that real programs save.

        Any other instruction is returned as it is.
        """
        if not isinstance(instruction, isa.Load | isa.Save):
            return instruction
        blocks = self._blocks_for(instruction)
        if instruction.register == isa.PARAMETERS and instruction.bank < self._dpu.image_banks:  # which is a form
            register = isa.PARAMETERS
            start = self._take_parameters(blocks)
        else:
            register = isa.IO
            start = self._take(blocks)
        ddr = start + instruction.ddr % ALIGNMENT
        return replace(instruction, register=register, ddr=ddr, bank=self._dpu.image_group(1)[0], port=0)

    def _blocks_for(self, transfer: isa.Load | isa.Save) -> int:
        """How many blocks of memory hold all of a transfer's bursts at any alignment, and a few bytes after them."""
        span = (transfer.length - 1) * transfer.ddr_step + transfer.channels
        return math.ceil((span + 2 * ALIGNMENT) / self._block_bytes)

    def _take(self, blocks: int) -> int:
        """Reserve so many blocks of the IO region, and return the first one's offset."""
        offset = self._blocks_taken * self._block_bytes
        self._blocks_taken += blocks
        return offset

    def _take_parameters(self, blocks: int) -> int:
        """Add so many blocks of noise to the parameters, and return the first one's offset, which is aligned."""
        self.parameters += bytes(-len(self.parameters) % ALIGNMENT)
        offset = len(self.parameters)
        self.parameters += self._random.bytes(blocks * self._block_bytes)
        return offset

    def _tensor(self, role: TensorRole, offset: int, blocks: int) -> Tensor:
        """A dense tensor with a row for each block of memory from `offset` on, and a pixel for each word."""
        lanes = self._dpu.input_parallel
        return Tensor(role, Shape(blocks, _BLOCK_WORDS, lanes), position=0, offset=offset, stride=lanes)

    def _block_transfer(self, kind: type[isa.Load | isa.Save], block: int, ddr: int) -> isa.Load | isa.Save:
        """A plain LOAD or SAVE between the nth block of the banks and the IO region's offset `ddr`."""
        bank, address = divmod(block * _BLOCK_WORDS, BANK_WORDS)
        lanes = self._dpu.input_parallel
        return kind(
            bank=bank, addr=address, length=_BLOCK_WORDS, channels=lanes, ddr_step=lanes, register=isa.IO, ddr=ddr
        )

    def _saves(self, blocks: list[int], result: Tensor) -> list[isa.Load | isa.Save]:
        """The SAVEs of some blocks of the banks to the rows of `result`."""
        offsets = range(result.offset, result.end, self._block_bytes)
        return [self._block_transfer(isa.Save, block, offset) for block, offset in zip(blocks, offsets, strict=False)]

    def _parameter_loads(self, sample: Sample) -> list[isa.Load]:
        """The LOADs of a CONV's or a DPTWISE's random weights and bias, sized to suit its shifts. Others have none."""
        instruction = sample.instruction
        if not isinstance(instruction, isa.Convolve | isa.Depthwise):
            return []
        (init,) = sample.inits
        assert isinstance(init, isa.ConvInit | isa.DepthwiseInit)
        taps = init.kh * init.kw
        if isinstance(instruction, isa.Convolve):
            banks = list(self._dpu.weight_banks)
            terms = taps * instruction.groups * self._dpu.input_parallel
            bias_words = 1
        else:
            banks = [self._dpu.depthwise_bank]
            terms = taps
            bias_words = instruction.groups
        sum_rms = _RESULT_RMS * 2.0**init.shift_cut
        loads = self._loads(self._dpu.bias_bank, instruction.bias, bias_words, sum_rms / 2.0 ** (init.shift_bias + 1))
        for bank in banks:
            weight_rms = sum_rms / (_NOISE_RMS * math.sqrt(terms))
            weight_loads = self._loads(bank, instruction.weights, taps * instruction.groups, weight_rms)
            loads += map(self._from_io, weight_loads) if sample.weights_register == isa.IO else weight_loads
        return loads

    def _from_io(self, load: isa.Load) -> isa.Load:
        """A LOAD of parameters, changed to bring noise from a place of its own in the IO region."""
        return replace(load, register=isa.IO, ddr=self._take(self._blocks_for(load)))

    def _loads(self, bank: int, address: int, words: int, rms: float) -> list[isa.Load]:
        """The LOADs that fill so many words of a bank with random parameters. Probes share those of equal size."""
        lanes = self._dpu.input_parallel
        key = bank, words, min(rms, _RESULT_RMS)
        if key not in self._parameter_offsets:
            self._parameter_offsets[key] = len(self.parameters)
            real = self._random.normal(0, min(rms, _RESULT_RMS), words * lanes)
            rounded = np.floor(real + self._random.random(real.size))  # stochastically, so that some small ones stay
            self.parameters += rounded.clip(-127, 127).astype(np.int8).tobytes()
        return [
            isa.Load(
                bank=bank,
                addr=(address + done) % BANK_WORDS,
                length=min(words - done, _LONGEST_LOAD),
                channels=lanes,
                ddr_step=lanes,
                register=isa.PARAMETERS,
                ddr=self._parameter_offsets[key] + done * lanes,
            )
            for done in range(0, words, _LONGEST_LOAD)
        ]


def _reader_of_first_group(sample: Sample, dpu: Dpu) -> Sample | None:
    """A plain CONV over a sample's result, if that is in the first group of banks, which real programs never save."""
    conv = sample.instruction
    if not isinstance(conv, isa.Convolve) or conv.out_bank not in dpu.image_group(0):
        return None
    (init,) = sample.inits
    assert isinstance(init, isa.ConvInit)
    reader_init = isa.ConvInit(kh=3, rows=init.rows, in_step=init.out_step, shift_cut=_READER_SHIFT_CUT)
    out_bank = dpu.image_group(1)[0]
    # With `bottom` at 0, the rows below the result are padding.
    reader = isa.Convolve(in0=conv.out, out_bank=out_bank, length=conv.length, bottom=0, right=isa.MAX_EDGE)
    return Sample((reader_init,), reader)


def _blocks(cells: np.ndarray) -> list[int]:
    """The numbers of the blocks that hold any of the cells, counted through all banks."""
    return [int(block) for block in np.unique(cells // _BLOCK_WORDS)]
