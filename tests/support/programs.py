"""The checks that every program of our compiler must pass."""

from support.kernels import B1152, compiled
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import bank_accesses, with_inits
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import BANK_WORDS, Dpu
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.verification import first_fault, noise

DPUS = [
    B1152,
    B1152,  # twice, since it is the one that users have
    Dpu(input_parallel=10, output_parallel=10, channel_augmentation=0),
    Dpu(depthwise_parallel=0),
    Dpu(pixel_parallel=8, input_parallel=16, output_parallel=16, depthwise_parallel=4),
]
# Words in the names of the quantities that the compiler chooses, and that no model can force past the envelope.
_CHOSEN = (
    "length",
    "bytes",
    "LOAD words",
    "tokens",
    "SAVE channels",
    "result words",
    "out_row",
    "ELEW groups",
    "DPTWISE groups",
)


def assert_compiles_correctly(graph, dpu=B1152, cautious=False):
    """Compile a graph and return its kernel, which must equal the simulator and look like dnnc's where it can."""
    problems = find_problems(graph, dpu)
    assert not problems, problems
    kernel = compiled(graph, dpu, cautious)
    fault = first_fault(kernel, graph, {"noise": noise(graph)})
    assert fault is None, fault
    avoidable = [form for form in unseen_forms(kernel) if any(word in form.quantity for word in _CHOSEN)]
    assert not avoidable, avoidable
    program = [instruction for node in kernel.nodes for instruction in node.instructions]
    previous = None
    for instruction, inits in with_inits(program):
        _assert_tokens_as_dnnc(instruction, previous)
        _assert_banks_as_dnnc(instruction, inits, dpu)
        if isinstance(instruction, isa.Pooling):
            _assert_unpadded(instruction, inits.window(instruction))
        previous = instruction
    return kernel


def _assert_tokens_as_dnnc(instruction, previous):
    """Assert that an instruction waits and posts only in the patterns that real programs have."""
    own = instruction.engine.bit
    if isinstance(instruction, isa.Load):
        assert not instruction.wait & own, instruction
        assert not instruction.post & (own | isa.Engine.SAVE.bit), instruction
        assert instruction.port == 0, instruction
    elif isinstance(instruction, isa.Init | isa.End):
        assert instruction.wait == instruction.post == own, instruction
    elif isinstance(instruction, isa.Save) and instruction.port:
        assert isinstance(previous, isa.Save), previous
        assert previous.bank != instruction.bank, instruction
        assert previous.port == previous.post == 0, previous
        assert instruction.wait == 0, instruction


def _assert_banks_as_dnnc(instruction, inits, dpu):
    """Assert that a CONV reads the first group of image banks, and that all other instructions read the second."""
    second_group = dpu.image_group(1)
    if isinstance(instruction, isa.Convolve):
        assert instruction.in_bank == 0, instruction
    elif isinstance(instruction, isa.Save | isa.Pooling | isa.Depthwise | isa.Elementwise):
        reads, _ = bank_accesses(instruction, inits, dpu)
        assert reads[0].min() // BANK_WORDS in second_group, instruction


def _assert_unpadded(pool, init):
    """Assert that a POOL reads no padding, whose value on a board is not known."""
    assert pool.top == pool.left == 0, pool
    assert pool.bottom >= init.kh - 1, pool
    assert pool.right >= init.kw - 1, pool
