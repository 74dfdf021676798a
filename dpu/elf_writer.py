"""A kernel as the 32-bit ARM object file that DNNDK 3.1's library loads."""

import math
import struct
from typing import NamedTuple

from yolo2dpu.dpu import elf_format as form
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import Kernel

_REGISTERS = 0x00002, 0x10000, 0x20003  # register << 16 | what it points to: parameters, IO region, input
_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SECTION = struct.Struct("<10I")
_SYMBOL = struct.Struct("<IIIBBH")
_PROGRAM_BITS, _SYMBOLS, _STRINGS = 1, 2, 3
_PARAMETER_SECTION, _CODE_SECTION = 9, 10
_GLOBAL_OBJECT, _LOCAL_FILE, _ABSOLUTE = 0x11, 4, 0xFFF1


class _Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        offset = len(self.data)
        self.data += text.encode() + b"\0"
        return offset


class _Section(NamedTuple):
    name: str
    content: bytes | bytearray = b""
    flags: int = 0x20
    alignment: int = 1
    kind: int = _PROGRAM_BITS


def write_elf(kernel: Kernel) -> bytes:
    strings, names = _Strings(), _Strings()
    banner = strings.add(f"{kernel.compiler}\nDPU Target : v1.4.0\n")
    metadata = [strings.add("dpuv2"), banner, kernel.debug, len(kernel.nodes), form.TENSOR.size, kernel.io_bytes]
    nodes, symbols = _node_records(kernel, strings)
    tensors = b"".join(
        form.TENSOR.pack(each.role, *each.shape, each.offset, math.prod(each.shape), 8, each.position, each.stride)
        for each in kernel.tensors
    )
    parts = [
        # The library reads the records that follow in place, and dies on an unaligned 64-bit read.
        _Section("strtab", strings.data + bytes(-len(strings.data) % 4)),
        _Section("metadata", _words(*metadata, 0, 0, 0, form.ABI, 0, 0)),
        _Section("configurable", _configuration(kernel.dpu)),
        _Section("tensor", tensors),
        _Section("node", nodes),
        _Section("parameter", kernel.parameters, alignment=2),
        _Section("code", b"".join(node.code for node in kernel.nodes), alignment=4),
    ]
    table = bytes(_SYMBOL.size) + _SYMBOL.pack(names.add(f"dpu_{kernel.name}"), 0, 0, _LOCAL_FILE, 0, _ABSOLUTE)
    for name, section, offset, size in sorted(symbols):
        table += _SYMBOL.pack(names.add(f"_dpu_{kernel.name}_{name}"), offset, size, _GLOBAL_OBJECT, 0, section)
    return _container(
        [
            _Section(".text", flags=6, alignment=4),
            _Section(".note.GNU-stack", flags=0),
            *(part._replace(name=form.section_name(part.name, kernel.name)) for part in parts),
            _Section(".symtab", table, 0, 4, _SYMBOLS),
        ],
        names,
    )


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def _configuration(dpu: Dpu) -> bytes:
    words = {index: getattr(dpu, name) for name, index in form.CONFIGURATION.items()}
    words |= {form.IP_TYPE_WORD: 1, form.DATA_BITS_WORD: 8}
    return _words(*(words.get(index, 0) for index in range(form.CONFIGURATION_WORDS)))


def _node_records(kernel: Kernel, strings: _Strings) -> tuple[bytearray, list[tuple[str, int, int, int]]]:
    records, symbols, offset = bytearray(), [], 0
    for node in kernel.nodes:
        kind = form.REAL_NODE if node.code else form.VIRTUAL_NODE
        records += struct.pack("<IIQ", kind, strings.add(node.name), node.operations)
        for values in _REGISTERS, node.inputs, node.outputs:
            records += _words(len(values), *values)
        if node.code:
            records += _words(1, offset, len(node.code), strings.add(f"{node.name}_code"), 4)
            symbols.append((f"{node.name}_code", _CODE_SECTION, offset, len(node.code)))
            offset += len(node.code)
        else:
            records += _words(0)
        records += _words(len(node.parameters))
        for each in node.parameters:
            name = strings.add(each.name)
            records += form.PARAMETER.pack(each.offset, each.size, 8, each.position, name, 2, *each.dimensions)
            symbols.append((f"{node.name}_{each.name}", _PARAMETER_SECTION, each.offset, each.size))
        records += _words(0, 0)  # no predecessors or successors
    return records, symbols


def _container(sections: list[_Section], names: _Strings) -> bytes:
    """The names are section 1 in the table, and the last in the file."""
    sections = [*sections, _Section(".strtab", names.data, 0, 1, _STRINGS)]
    titles = [names.add(section.name) for section in sections]
    data, rows = bytearray(_HEADER.size), []
    for title, (_, content, flags, alignment, kind) in zip(titles, sections, strict=True):
        data += bytes(-len(data) % alignment)
        link, info, entry = (1, 2, _SYMBOL.size) if kind == _SYMBOLS else (0, 0, 0)
        rows.append(_SECTION.pack(title, kind, flags, 0, len(data), len(content), link, info, alignment, entry))
        data += content
    data += bytes(-len(data) % 4)
    relocatable, arm, eabi5, count = 1, 40, 0x05000000, len(rows) + 1
    header = relocatable, arm, 1, 0, 0, len(data), eabi5, _HEADER.size, 0, 0, _SECTION.size, count, 1
    _HEADER.pack_into(data, 0, b"\x7fELF\1\1\1", *header)
    return b"".join([data, bytes(_SECTION.size), rows[-1], *rows[:-1]])
