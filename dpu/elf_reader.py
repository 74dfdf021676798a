"""A DPU's ELF file, as any dnnc for target 1.4.0 or our compiler wrote it."""

import io
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import refuse_failed_download
from yolo2dpu.dpu import elf_format as form
from yolo2dpu.dpu.description import Dpu, why_unknown
from yolo2dpu.dpu.isa import TARGET, End, Fault, Load
from yolo2dpu.dpu.kernel import Kernel, Node, Parameter, Tensor, TensorRole
from yolo2dpu.network.graph import Shape

_MOST_SECTIONS = 1000
_MOST_TENSORS = 4 * limits.LAYERS
_LONGEST_STRING = 4096
_LARGEST_POSITION = 127
_WORD = struct.Struct("<I")
_CODE_RECORDS = {form.REAL_NODE: 1, form.VIRTUAL_NODE: 0}  # how many each kind of node has
_OLD_TARGET_MASK = 0xFFFF  # the other bits of DNNDK 3.0's codes are for the architecture
_OLD_TARGET_CODE = 8  # DNNDK 3.0's number for 1.4.0
# Pixel and channel parallelism, by the operations a cycle that name a DPU.
_SIZES = {2 * pixels * lanes**2: (pixels, lanes) for pixels in (4, 8) for lanes in (8, 10, 12, 14, 16)}


def read_elf(path: Path, name: str | None = None) -> Kernel:
    """Read a kernel from an ELF file: the one of that name if there is one, and otherwise the file's first."""
    refuse_failed_download(path)
    limits.enforce(path.stat().st_size, limits.ELF_BYTES, f"{path}, size in bytes", "Is it the right file?")
    with blaming(path):
        return parse_elf(path.read_bytes(), name)


def parse_elf(data: bytes, name: str | None = None) -> Kernel:
    """Read a kernel from an ELF file's bytes, as `read_elf` does. Any damage is a `UserError` that says what to do."""
    if not data.startswith(b"\x7fELF"):
        raise UserError("it is not an ELF file. Give a compiled model's dpu_NAME.elf.")
    try:
        sections = _sections(data)
        prefix = form.section_name("metadata", "")
        kernels = [title.removeprefix(prefix) for title in sections if title.startswith(prefix)]
        if not kernels:
            raise UserError("it holds no DPU kernel. Give a compiled model's dpu_NAME.elf.")
        chosen = name if name in kernels else kernels[0]
        return _kernel(chosen, lambda part: data[sections[form.section_name(part, chosen)]])
    except Fault as fault:
        raise UserError(f"it is damaged: {fault}. Copy or compile it again.") from None
    except (ELFError, struct.error, KeyError, ValueError, OverflowError):
        raise UserError("it is cut short or damaged. Copy or compile it again.") from None


def _sections(data: bytes) -> dict[str, slice]:
    """Find the bytes of each section that holds data, by the section's name."""
    file: Any = ELFFile(io.BytesIO(data))
    _require(file.num_sections() <= _MOST_SECTIONS, "it has too many sections")
    found = {}
    for section in file.iter_sections("SHT_PROGBITS"):
        start = section["sh_offset"]
        stop = start + section["sh_size"]
        _require(stop <= len(data), "a section runs past its end")
        found[section.name] = slice(start, stop)
    return found


def _require(holds: object, fault: str) -> None:
    """Raise a `Fault` with that text unless `holds` is true."""
    if not holds:
        raise Fault(fault)


class _Metadata(NamedTuple):
    """The words of a kernel's metadata section. The first two are offsets of strings."""

    architecture: int
    banner: int
    mode: int
    node_count: int
    tensor_record_bytes: int
    io_bytes: int
    abi: int
    old_codes: int


def _kernel(name: str, section: Callable[[str], bytes]) -> Kernel:
    """Read and check one kernel, given a function that returns the section for each of its parts."""
    strings = section("strtab")
    metadata = _Metadata(*form.METADATA.unpack_from(section("metadata")))
    configured = metadata.abi >= form.ABI
    if configured:
        dpu = _configured_dpu(section("configurable"))
    else:
        dpu = _old_dpu(_string(strings, metadata.architecture), metadata.old_codes)
    if reason := why_unknown(dpu):
        raise UserError(f"it {reason}. Give a model that was compiled for the DPU of DNNDK 3.0 or 3.1.")
    _require(_is_plausible(metadata), "its metadata is not valid")
    tensors = _tensors(section("tensor"), metadata.io_bytes)
    code = section("code")
    parameters = section("parameter")
    limits.enforce(len(code), limits.CODE_BYTES, "bytes of code", "Is it the right file?")
    nodes = tuple(_nodes(section("node"), metadata.node_count, code, strings))
    debug = metadata.mode == form.DEBUG_MODE
    _require(any(node.code for node in nodes), "it has no code")
    _require_references(nodes, len(tensors), len(parameters))
    _require_ends([node for node in nodes if node.code], debug)
    if not configured and not _has_depthwise_bank(nodes, dpu):
        dpu = replace(dpu, depthwise_parallel=0)
    compiler = _string(strings, metadata.banner).split("\n")[0]
    return Kernel(name, compiler, dpu, debug, metadata.io_bytes, tensors, nodes, parameters, configured)


def _string(strings: bytes, offset: int) -> str:
    """The NUL-terminated string at an offset, with a question mark for each character that cannot be printed."""
    end = strings.index(b"\0", offset, offset + _LONGEST_STRING)
    return re.sub(r"[^\n -~]", "?", strings[offset:end].decode("latin-1"))


def _is_plausible(metadata: _Metadata) -> bool:
    """Whether the metadata has a known mode and size of record, and sizes within our limits."""
    is_known = metadata.tensor_record_bytes == form.TENSOR.size and metadata.mode in (form.NORMAL_MODE, form.DEBUG_MODE)
    return is_known and metadata.node_count <= limits.LAYERS and metadata.io_bytes <= limits.ELF_BYTES


def _has_depthwise_bank(nodes: Sequence[Node], dpu: Dpu) -> bool:
    """Whether the code loads its biases to where they lie if `dpu` has a bank of depthwise weights before them.

    DNNDK 3.0's files have no other sign of whether their DPU has a depthwise engine.
    """
    banks = [each.bank for node in nodes for each in node.instructions if isinstance(each, Load)]
    return max(banks, default=0) == dpu.bias_bank


def _configured_dpu(section: bytes) -> Dpu:
    """The DPU that a configuration section describes. Fields that it lacks keep the tutorial's values."""
    words = struct.unpack_from(f"<{form.CONFIGURATION_WORDS}I", section)
    values: dict[str, Any] = {name: words[index] for name, index in form.CONFIGURATION.items()}
    return Dpu(**values)


def _old_dpu(architecture: str, codes: int) -> Dpu:
    """The DPU of a file from DNNDK 3.0, which gives only a name, such as DPU_1152FA, and a code for the target."""
    pixels, lanes = _SIZES[int(re.sub(r"\D", "", architecture))]
    target = TARGET if codes & _OLD_TARGET_MASK == _OLD_TARGET_CODE else 0
    return Dpu(
        instruction_set=target,
        pixel_parallel=pixels,
        input_parallel=lanes,
        output_parallel=lanes,
        depthwise_parallel=pixels // 2,
    )


def _tensors(records: bytes, io_bytes: int) -> tuple[Tensor, ...]:
    """Read the tensors' records, each of which must lie inside an IO region of that size."""
    _require(len(records) <= _MOST_TENSORS * form.TENSOR.size, "it has too many tensors")
    tensors = []
    for role, height, width, channels, offset, size, _, position, stride in form.TENSOR.iter_unpack(records):
        tensor = Tensor(TensorRole(role), Shape(height, width, channels), position, offset, stride)
        is_consistent = 0 < size == height * width * channels and stride >= channels
        is_in_range = abs(position) <= _LARGEST_POSITION and tensor.end <= io_bytes
        _require(is_consistent and is_in_range, "a tensor's record is not valid")
        tensors.append(tensor)
    return tuple(tensors)


def _nodes(records: bytes, count: int, code: bytes, strings: bytes) -> Iterator[Node]:
    """Read so many nodes' records, and give each node its part of the code. The parts must lie end to end."""
    stream = io.BytesIO(records)
    code_start = 0
    for _ in range(count):
        kind, name, operations = form.NODE_HEAD.unpack(stream.read(form.NODE_HEAD.size))
        _read_list(stream, _WORD)  # registers
        inputs = tuple(index for (index,) in _read_list(stream, _WORD))
        outputs = tuple(index for (index,) in _read_list(stream, _WORD))
        code_records = _read_list(stream, form.CODE)
        parameter_records = _read_list(stream, form.PARAMETER)
        _read_list(stream, _WORD)  # predecessors
        _read_list(stream, _WORD)  # successors
        _require(len(code_records) == _CODE_RECORDS.get(kind), "a node's record is not valid")
        node_code = b""
        for offset, size, *_ in code_records:
            _require(offset == code_start and offset + size <= len(code), "its nodes' code does not lie end to end")
            node_code = code[offset : offset + size]
        code_start += len(node_code)
        parameters = tuple(_parameter(record, strings) for record in parameter_records)
        yield Node(_string(strings, name), operations, inputs, outputs, parameters, node_code)


def _read_list(stream: io.BytesIO, layout: struct.Struct) -> list[tuple[int, ...]]:
    """Read a word that gives a number of records, and then that many records of one layout."""
    (length,) = _WORD.unpack(stream.read(_WORD.size))
    _require(length <= limits.LAYERS, "a node's record is not valid")
    return [layout.unpack(stream.read(layout.size)) for _ in range(length)]


def _parameter(record: tuple[int, ...], strings: bytes) -> Parameter:
    """Make a parameter from the words of its record."""
    offset, size, _, position, name, _, *dimensions = record
    return Parameter(_string(strings, name), offset, size, position, tuple(dimensions))


def _require_references(nodes: Sequence[Node], tensor_count: int, parameter_bytes: int) -> None:
    """Require each node to have inputs and outputs, and to name only tensors and parameters that the file holds."""
    for node in nodes:
        _require(node.inputs and node.outputs, f"node {node.name} has no tensors")
        _require(max(node.inputs + node.outputs) < tensor_count, f"node {node.name} names a tensor that is missing")
        ends = [parameter.offset + parameter.size for parameter in node.parameters]
        _require(max(ends, default=0) <= parameter_bytes, f"node {node.name} names parameters that are missing")


def _require_ends(nodes: Sequence[Node], debug: bool) -> None:
    """Require an END as the last instruction of the last node, or in a debug kernel of each node, and nowhere else."""
    for node in nodes:
        found = [index for index, each in enumerate(node.instructions) if isinstance(each, End)]
        wanted = [len(node.instructions) - 1] if debug or node is nodes[-1] else []
        _require(found == wanted, f"node {node.name} has an END out of place, or lacks one")
