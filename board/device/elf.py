"""A compiled model's ELF. The vendor's library crashes on a bad one, so it must never see that."""

import os
import struct
from typing import BinaryIO, Dict, NamedTuple, Optional, Sequence

from .. import limits
from ..errors import BoardError

# `name` is an offset in the table of section names, and `row` the offset in the file of the section's own header.
_Section = NamedTuple("_Section", [("name", int), ("kind", int), ("offset", int), ("size", int), ("row", int)])

# Of ELF32, the fields that are used.
_HEADER = struct.Struct("<4x2s12xH12xI10xHHH")  # class and byte order, machine, and where the section headers are
_SECTION_HEADER = struct.Struct("<II8xII16x")  # name, kind, offset and size
_SECTION_PLACE_AT = 16  # in a section's header, where its offset and size are
_LITTLE_ENDIAN_32 = b"\1\1"
_ARM = 40
_NO_BITS = 8  # the kind of section that has no bytes in the file
_LONGEST_NAME = 512

# Of DNNDK. A section's name ends in its kernel's.
_METADATA = ".deephi.metadata."
_PARAMETERS = ".deephi.parameter."
_ABI_AT = 36  # in a kernel's metadata
_ABI_BYTES = 4


def check_elf(path: str, kernel: str, nodes: Sequence[str]) -> None:
    """Raise BoardError unless the file is a whole model for 32-bit ARM, with that kernel, nodes and parameters."""
    with open(path, "rb") as file:
        sections = _sections(path, file)
        kernels = sorted(name[len(_METADATA) :] for name in sections if name.startswith(_METADATA))
        if not kernels:
            raise BoardError("{} holds no DPU kernel. Give a compiled dpu_{}.elf.".format(path, kernel))
        if kernel not in kernels:
            is_split = kernel + "_0" in kernels
            fix = "dnnc split the network; see its warnings" if is_split else "Set name={}".format(kernels[0])
            raise BoardError("{} holds the kernel {}, not {}. {}.".format(path, kernels[0], kernel, fix))
        symbols = b"".join(_names(path, file, sections[name]) for name in (".strtab", ".dynstr") if name in sections)
    for node in nodes:
        if "_dpu_{}_{}_code\0".format(kernel, node).encode() not in symbols:
            raise BoardError("{} has no node {}, so it is of another model. Compile this one.".format(path, node))
    if _PARAMETERS + kernel not in sections:
        raise BoardError("{} has no parameters. Compile the model again.".format(path))


def abi_of(path: str) -> Optional[int]:
    """The version of an ELF's kernel format as major << 16 | minor, or None. It tells which release compiled it."""
    with open(path, "rb") as file:
        for name, section in _sections(path, file).items():
            if name.startswith(_METADATA) and section.size >= _ABI_AT + _ABI_BYTES:
                file.seek(section.offset + _ABI_AT)
                return int.from_bytes(file.read(_ABI_BYTES), "little")
    return None


def lend_parameters(lender: str, borrower: str, kernel: str) -> None:
    """Give a kernel in the ELF `borrower` the parameters that it has in the ELF `lender`, by appending them."""
    with open(lender, "rb") as source, open(borrower, "r+b") as target:
        lent = _sections(lender, source)[_PARAMETERS + kernel]
        own = _sections(borrower, target)[_PARAMETERS + kernel]
        end = target.seek(0, os.SEEK_END)
        target.write(_content(source, lent))
        target.seek(own.row + _SECTION_PLACE_AT)
        target.write(struct.pack("<II", end, lent.size))


def _sections(path: str, file: BinaryIO) -> Dict[str, _Section]:
    """The sections of a freshly opened file, by name. Anything but a whole ELF for 32-bit ARM is a BoardError."""
    header = file.read(_HEADER.size)
    truncated = BoardError("{} is truncated or damaged. Copy it again.".format(path))
    if header.startswith(b"version https://git-lfs"):
        raise BoardError("{} is a Git LFS pointer, not the model. Run `git lfs pull` to fetch it.".format(path))
    if not header.startswith(b"\x7fELF"):
        raise BoardError("{} is not an ELF file. Give a compiled model's .elf.".format(path))
    if len(header) < _HEADER.size:
        raise truncated
    encoding, machine, table_offset, row_size, count, names_index = _HEADER.unpack(header)
    if encoding != _LITTLE_ENDIAN_32 or machine != _ARM:
        raise BoardError("{} is not for 32-bit ARM. Compile it with --cpu_arch=arm32.".format(path))
    length = os.fstat(file.fileno()).st_size
    if length > limits.ELF_BYTES:
        raise BoardError("{} is over the limit of {} MiB. Is it the right file?".format(path, limits.ELF_BYTES >> 20))
    if row_size != _SECTION_HEADER.size or names_index >= count or table_offset + row_size * count > length:
        raise truncated

    file.seek(table_offset)
    rows = _SECTION_HEADER.iter_unpack(file.read(row_size * count))
    sections = [
        _Section(name, kind, offset, size, table_offset + row_size * index)
        for index, (name, kind, offset, size) in enumerate(rows)
    ]
    if any(section.offset + section.size > length for section in sections if section.kind != _NO_BITS):
        raise truncated
    names = _names(path, file, sections[names_index])
    return {_name_at(names, section.name): section for section in sections}


def _name_at(names: bytes, offset: int) -> str:
    """The name that starts at `offset` in a table of names, each of which ends in a zero."""
    name, _, _ = names[offset : offset + _LONGEST_NAME].partition(b"\0")
    return name.decode("latin-1")


def _names(path: str, file: BinaryIO, section: _Section) -> bytes:
    """The bytes of a section that is a table of names. One over the limit is a BoardError."""
    if section.size > limits.ELF_NAMES_BYTES:
        message = "{} has a table of names over the limit of {} MiB. Is it the right file?"
        raise BoardError(message.format(path, limits.ELF_NAMES_BYTES >> 20))
    return _content(file, section)


def _content(file: BinaryIO, section: _Section) -> bytes:
    file.seek(section.offset)
    return file.read(section.size if section.kind != _NO_BITS else 0)
