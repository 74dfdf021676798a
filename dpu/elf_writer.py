"""A kernel as the 32-bit ARM object file that DNNDK 3.1's library loads."""

import math
import struct
from typing import NamedTuple

from yolo2dpu.dpu import elf_format as form
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.kernel import Kernel, Node, Tensor

_REGISTERS = 0x00002, 0x10000, 0x20003  # register << 16 | what it points to: parameters, IO region, input
_DATA_BITS = 8
_WORD_ALIGNMENT = 4
_PARAMETER_ALIGNMENT = 2
_PARAMETER_SECTION = 9  # indices in the table of sections
_CODE_SECTION = 10

# ELF32's own structures and constants, with the names that its specification gives them.
_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SECTION = struct.Struct("<10I")
_SYMBOL = struct.Struct("<IIIBBH")
_IDENT = b"\x7fELF\1\1\1"  # 32 bits, little-endian, version 1
_ET_REL = 1
_EM_ARM = 40
_EV_CURRENT = 1
_EF_ARM_EABI_VER5 = 0x05000000
_SHT_PROGBITS = 1
_SHT_SYMTAB = 2
_SHT_STRTAB = 3
_SHF_ALLOC_AND_EXECINSTR = 6
_SHF_STRINGS = 0x20  # which dnnc sets on all of its own sections
_SHN_ABS = 0xFFF1
_GLOBAL_OBJECT = 0x11  # a symbol's binding and type
_LOCAL_FILE = 4
_NAMES_SECTION = 1
_FIRST_GLOBAL_SYMBOL = 2  # after the null symbol and the file's


class _Strings:
    """A string table: NUL-terminated strings end to end, after an empty one."""

    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        """Append a string, and return its offset."""
        offset = len(self.data)
        self.data += text.encode() + b"\0"
        return offset


class _Section(NamedTuple):
    """A section of the file before it has an offset."""

    name: str
    content: bytes | bytearray = b""
    flags: int = _SHF_STRINGS
    alignment: int = 1
    kind: int = _SHT_PROGBITS


class _Symbol(NamedTuple):
    """The name of one node's code or one parameter, and the bytes of a section that it covers."""

    name: str
    section: int
    offset: int
    size: int


def write_elf(kernel: Kernel) -> bytes:
    """The bytes of a kernel's ELF file, with the sections and symbols that dnnc v3.00 writes."""
    names = _Strings()  # of sections and symbols
    sections = [
        _Section(".text", flags=_SHF_ALLOC_AND_EXECINSTR, alignment=_WORD_ALIGNMENT),
        _Section(".note.GNU-stack", flags=0),
        *_dpu_sections(kernel),
        _Section(".symtab", _symbol_table(kernel, names), flags=0, alignment=_WORD_ALIGNMENT, kind=_SHT_SYMTAB),
    ]
    return _container(sections, names)


def _dpu_sections(kernel: Kernel) -> list[_Section]:
    """The seven `.deephi` sections, which hold all that the board's library reads."""
    strings = _Strings()
    metadata = _metadata(kernel, strings)
    nodes = bytearray()
    code = bytearray()
    for node in kernel.nodes:
        nodes += _node_record(node, len(code), strings)
        code += node.code
    parts = [
        # The library reads the records that follow in place, and dies on an unaligned 64-bit read.
        _Section("strtab", strings.data + _padding(strings.data, _WORD_ALIGNMENT)),
        _Section("metadata", metadata),
        _Section("configurable", _configuration(kernel.dpu)),
        _Section("tensor", b"".join(map(_tensor_record, kernel.tensors))),
        _Section("node", nodes),
        _Section("parameter", kernel.parameters, alignment=_PARAMETER_ALIGNMENT),
        _Section("code", code, alignment=_WORD_ALIGNMENT),
    ]
    return [part._replace(name=form.section_name(part.name, kernel.name)) for part in parts]


def _words(*values: int) -> bytes:
    """Pack numbers as little-endian words of 32 bits."""
    return struct.pack(f"<{len(values)}I", *values)


def _padding(data: bytearray, alignment: int) -> bytes:
    """The zeros that bring the length of `data` up to a multiple of `alignment`."""
    return bytes(-len(data) % alignment)


def _metadata(kernel: Kernel, strings: _Strings) -> bytes:
    """The metadata section. Its two strings are added to `strings`."""
    banner = strings.add(f"{kernel.compiler}\nDPU Target : v1.4.0\n")
    architecture = strings.add("dpuv2")
    mode = form.DEBUG_MODE if kernel.debug else form.NORMAL_MODE
    old_codes = 0  # only DNNDK 3.0 uses them
    return form.METADATA.pack(
        architecture, banner, mode, len(kernel.nodes), form.TENSOR.size, kernel.io_bytes, form.ABI, old_codes
    )


def _configuration(dpu: Dpu) -> bytes:
    """The section that the board's library compares with the device's registers."""
    words = [0] * form.CONFIGURATION_WORDS
    words[form.IP_TYPE_WORD] = 1
    words[form.DATA_BITS_WORD] = _DATA_BITS
    for name, index in form.CONFIGURATION.items():
        words[index] = getattr(dpu, name)
    return _words(*words)


def _tensor_record(tensor: Tensor) -> bytes:
    """One tensor's record. Its size counts only its own values, even if it lies inside a concat."""
    size = math.prod(tensor.shape)
    return form.TENSOR.pack(tensor.role, *tensor.shape, tensor.offset, size, _DATA_BITS, tensor.position, tensor.stride)


def _node_record(node: Node, code_offset: int, strings: _Strings) -> bytes:
    """One node's record: a head, and then lists that each start with their length. Names are added to `strings`."""
    kind = form.REAL_NODE if node.code else form.VIRTUAL_NODE
    record = form.NODE_HEAD.pack(kind, strings.add(node.name), node.operations)
    for values in _REGISTERS, node.inputs, node.outputs:
        record += _words(len(values), *values)
    if node.code:
        name = strings.add(f"{node.name}_code")
        record += _words(1) + form.CODE.pack(code_offset, len(node.code), name, _WORD_ALIGNMENT)
    else:
        record += _words(0)
    record += _words(len(node.parameters))
    for each in node.parameters:
        name = strings.add(each.name)
        record += form.PARAMETER.pack(
            each.offset, each.size, _DATA_BITS, each.position, name, _PARAMETER_ALIGNMENT, *each.dimensions
        )
    return record + _words(0, 0)  # no predecessors or successors


def _symbol_table(kernel: Kernel, names: _Strings) -> bytes:
    """The symbols of the file, of each node's code and of each parameter. Their names are added to `names`."""
    symbols = []
    code_offset = 0
    for node in kernel.nodes:
        if node.code:
            symbols.append(_Symbol(f"{node.name}_code", _CODE_SECTION, code_offset, len(node.code)))
        code_offset += len(node.code)
        for each in node.parameters:
            symbols.append(_Symbol(f"{node.name}_{each.name}", _PARAMETER_SECTION, each.offset, each.size))
    table = bytes(_SYMBOL.size) + _SYMBOL.pack(names.add(f"dpu_{kernel.name}"), 0, 0, _LOCAL_FILE, 0, _SHN_ABS)
    for symbol in sorted(symbols):
        name = names.add(f"_dpu_{kernel.name}_{symbol.name}")
        table += _SYMBOL.pack(name, symbol.offset, symbol.size, _GLOBAL_OBJECT, 0, symbol.section)
    return table


def _container(sections: list[_Section], names: _Strings) -> bytes:
    """Put sections into an ELF file: the header, their contents, the section of `names`, and the table of sections.

    As in dnnc's files, the names come last in the file but first in the table, after the null entry.
    """
    sections = [*sections, _Section(".strtab", names.data, flags=0, kind=_SHT_STRTAB)]
    name_offsets = [names.add(section.name) for section in sections]  # this completes the last section's content
    data = bytearray(_HEADER.size)
    entries = []
    for section, name_offset in zip(sections, name_offsets, strict=True):
        data += _padding(data, section.alignment)
        entries.append(_section_entry(section, name_offset, len(data)))
        data += section.content
    data += _padding(data, _WORD_ALIGNMENT)
    table = [bytes(_SECTION.size), entries[-1], *entries[:-1]]
    data[: _HEADER.size] = _header(table_offset=len(data), sections=len(table))
    return b"".join([data, *table])


def _section_entry(section: _Section, name_offset: int, file_offset: int) -> bytes:
    """A section's entry in the table of sections. Only the symbol table links to another, and has entries itself."""
    is_symbols = section.kind == _SHT_SYMTAB
    return _SECTION.pack(
        name_offset,
        section.kind,
        section.flags,
        0,  # no address
        file_offset,
        len(section.content),
        _NAMES_SECTION if is_symbols else 0,
        _FIRST_GLOBAL_SYMBOL if is_symbols else 0,
        section.alignment,
        _SYMBOL.size if is_symbols else 0,
    )


def _header(table_offset: int, sections: int) -> bytes:
    """The header of a relocatable ARM object whose table of so many sections lies at that offset."""
    return _HEADER.pack(
        _IDENT,
        _ET_REL,
        _EM_ARM,
        _EV_CURRENT,
        0,  # no entry point
        0,  # no program headers
        table_offset,
        _EF_ARM_EABI_VER5,
        _HEADER.size,
        0,  # the size of a program header
        0,  # and their number
        _SECTION.size,
        sections,
        _NAMES_SECTION,
    )
