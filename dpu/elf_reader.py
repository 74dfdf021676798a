"""A DPU's ELF file, as any dnnc for target 1.4.0 or our compiler wrote it."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import refuse_failed_download
from yolo2dpu.dpu import elf_format as form
from yolo2dpu.dpu.description import Dpu, why_unknown
from yolo2dpu.dpu.isa import TARGET, End, Fault, Load
from yolo2dpu.dpu.kernel import Kernel, Node, Parameter, Role, Tensor
from yolo2dpu.network.graph import Shape

_MOST_SECTIONS = 1000
_OLD_TARGET_CODE = 8  # DNNDK 3.0's number for 1.4.0
# Pixel and channel parallelism, by the operations a cycle that name a DPU.
_SIZES = {2 * pixels * lanes**2: (pixels, lanes) for pixels in (4, 8) for lanes in (8, 10, 12, 14, 16)}


def read_elf(path: Path, name: str | None = None) -> Kernel:
    """The kernel of that name, or the file's first."""
    refuse_failed_download(path)
    limits.enforce(path.stat().st_size, limits.ELF_BYTES, f"{path}, size in bytes", "Is it the right file?")
    with blaming(path):
        return parse_elf(path.read_bytes(), name)


def parse_elf(data: bytes, name: str | None = None) -> Kernel:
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
    file: Any = ELFFile(io.BytesIO(data))
    _require(file.num_sections() <= _MOST_SECTIONS, "it has too many sections")
    found = {}
    for section in file.iter_sections("SHT_PROGBITS"):
        start, size = section["sh_offset"], section["sh_size"]
        _require(start + size <= len(data), "a section runs past its end")
        found[section.name] = slice(start, start + size)
    return found


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise Fault(fault)


def _kernel(name: str, section: Callable[[str], bytes]) -> Kernel:
    strings = section("strtab")

    def string(offset: int) -> str:
        text = strings[offset : strings.index(b"\0", offset, offset + 4096)].decode("latin-1")
        return re.sub(r"[^\n -~]", "?", text)

    architecture, banner, mode, count, record, io_bytes, abi, codes = struct.unpack_from(
        "<6I12x2I", section("metadata")
    )
    dpu = _configured(section("configurable")) if abi >= form.ABI else _old_dpu(string(architecture), codes)
    if reason := why_unknown(dpu):
        raise UserError(f"it {reason}. Give a model that was compiled for the DPU of DNNDK 3.0 or 3.1.")
    _require(record == form.TENSOR.size and mode in (0, 1), "its metadata is not valid")
    _require(count <= limits.LAYERS and io_bytes <= limits.ELF_BYTES, "its metadata is not valid")
    _require(len(section("tensor")) <= 4 * limits.LAYERS * record, "it has too many tensors")
    tensors = tuple(_tensor(io_bytes, *words) for words in form.TENSOR.iter_unpack(section("tensor")))
    code, parameters = section("code"), section("parameter")
    limits.enforce(len(code), limits.CODE_BYTES, "bytes of code", "Is it the right file?")
    nodes = tuple(_nodes(section("node"), count, code, string))
    _require(any(node.code for node in nodes), "it has no code")
    for node in nodes:
        _require(node.inputs and node.outputs, f"node {node.name} has no tensors")
        _require(max(node.inputs + node.outputs) < len(tensors), f"node {node.name} names a tensor that is missing")
        ends = [parameter.offset + parameter.size for parameter in node.parameters]
        _require(max(ends, default=0) <= len(parameters), f"node {node.name} names parameters that are missing")
    _require_ends([node for node in nodes if node.code], bool(mode))
    if abi < form.ABI:  # the file does not say whether there is a depthwise bank, but its biases lie after it
        highest = max((each.bank for node in nodes for each in node.instructions if isinstance(each, Load)), default=0)
        dpu = dpu if highest == dpu.bias_bank else replace(dpu, depthwise_parallel=0)
    compiler = string(banner).split("\n")[0]
    return Kernel(name, compiler, dpu, bool(mode), io_bytes, tensors, nodes, parameters, abi >= form.ABI)


def _configured(section: bytes) -> Dpu:
    words = struct.unpack_from(f"<{form.CONFIGURATION_WORDS}I", section)
    values: dict[str, Any] = {name: words[index] for name, index in form.CONFIGURATION.items()}
    return Dpu(**values)


def _old_dpu(architecture: str, codes: int) -> Dpu:
    """DNNDK 3.0 gives only a name, such as DPU_1152FA, and a code for the target."""
    pixels, lanes = _SIZES[int(re.sub(r"\D", "", architecture))]
    target = TARGET if codes & 0xFFFF == _OLD_TARGET_CODE else 0
    return Dpu(
        instruction_set=target,
        pixel_parallel=pixels,
        input_parallel=lanes,
        output_parallel=lanes,
        depthwise_parallel=pixels // 2,
    )


def _tensor(io_bytes: int, role: int, *words: int) -> Tensor:
    height, width, channels, offset, size, _, position, stride = words
    tensor = Tensor(Role(role), Shape(height, width, channels), position, offset, stride)
    whole = 0 < size == height * width * channels and stride >= channels and abs(position) <= 127
    _require(whole and tensor.end <= io_bytes, "a tensor's record is not valid")
    return tensor


def _nodes(records: bytes, count: int, code: bytes, string: Callable[[int], str]) -> Iterator[Node]:
    stream, code_end = io.BytesIO(records), 0

    def take(layout: struct.Struct | str) -> list[tuple[int, ...]]:
        """A count, and as many records."""
        layout = struct.Struct(layout) if isinstance(layout, str) else layout
        (length,) = struct.unpack("<I", stream.read(4))
        _require(length <= limits.LAYERS, "a node's record is not valid")
        return [layout.unpack(stream.read(layout.size)) for _ in range(length)]

    for _ in range(count):
        kind, name, operations = struct.unpack("<IIQ", stream.read(16))
        take("<I")  # registers
        inputs, outputs = (tuple(index for (index,) in take("<I")) for _ in range(2))
        pieces, parameters = take("<4I"), take(form.PARAMETER)
        take("<I"), take("<I")  # predecessors and successors
        _require((kind, len(pieces)) in ((form.REAL_NODE, 1), (form.VIRTUAL_NODE, 0)), "a node's record is not valid")
        offset, size, *_ = pieces[0] if pieces else (code_end, 0)
        _require(offset == code_end and offset + size <= len(code), "its nodes' code does not lie end to end")
        code_end += size
        yield Node(
            string(name),
            operations,
            inputs,
            outputs,
            tuple(Parameter(string(row[4]), row[0], row[1], row[3], row[6:]) for row in parameters),
            code[offset:code_end],
        )


def _require_ends(nodes: list[Node], debug: bool) -> None:
    for node in nodes:
        found = [index for index, each in enumerate(node.instructions) if isinstance(each, End)]
        wanted = [len(node.instructions) - 1] if debug or node is nodes[-1] else []
        _require(found == wanted, f"node {node.name} has an END out of place, or lacks one")
