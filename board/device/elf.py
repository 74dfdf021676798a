"""A compiled model's ELF. The vendor's library crashes on a bad one, so it must never see that."""

import os
import struct
from typing import BinaryIO, Dict, NamedTuple, Optional, Sequence

from .. import limits
from ..errors import BoardError

_Section = NamedTuple("_Section", [("kind", int), ("offset", int), ("size", int), ("row", int)])
_ARM, _NO_BITS = 40, 8
_ABI_OFFSET = 36  # in a kernel's metadata
_METADATA, _PARAMETERS = ".deephi.metadata.", ".deephi.parameter."


def check_elf(path: str, kernel: str, nodes: Sequence[str]) -> None:
    """Refuse anything but a whole 32-bit ARM model with these names."""
    with open(path, "rb") as file:
        sections = _sections(path, file)
        kernels = sorted(name[len(_METADATA) :] for name in sections if name.startswith(_METADATA))
        if not kernels:
            raise BoardError("{} holds no DPU kernel. Give a compiled dpu_{}.elf.".format(path, kernel))
        if kernel not in kernels:
            split = kernel + "_0" in kernels
            fix = "dnnc split the network; see its warnings" if split else "Set name={}".format(kernels[0])
            raise BoardError("{} holds the kernel {}, not {}. {}.".format(path, kernels[0], kernel, fix))
        names = b"".join(_names(path, file, sections[name]) for name in (".strtab", ".dynstr") if name in sections)
    for node in nodes:
        if "_dpu_{}_{}_code\0".format(kernel, node).encode() not in names:
            raise BoardError("{} has no node {}, so it is of another model. Compile this one.".format(path, node))
    if _PARAMETERS + kernel not in sections:
        raise BoardError("{} has no parameters. Compile the model again.".format(path))


def abi_of(path: str) -> Optional[int]:
    """The version of its format, as major << 16 | minor, which tells what release compiled it."""
    with open(path, "rb") as file:
        for name, section in _sections(path, file).items():
            if name.startswith(_METADATA) and section.size >= _ABI_OFFSET + 4:
                file.seek(section.offset + _ABI_OFFSET)
                return int.from_bytes(file.read(4), "little")
    return None


def lend_parameters(lender: str, borrower: str, kernel: str) -> None:
    """Append one file's parameters to another, in place of its own."""
    with open(lender, "rb") as source, open(borrower, "r+b") as target:
        lent, own = _sections(lender, source)[_PARAMETERS + kernel], _sections(borrower, target)[_PARAMETERS + kernel]
        end = target.seek(0, os.SEEK_END)
        target.write(_content(source, lent))
        target.seek(own.row + 16)
        target.write(struct.pack("<II", end, lent.size))


def _sections(path: str, file: BinaryIO) -> Dict[str, _Section]:
    header = file.read(52)
    truncated = BoardError("{} is truncated or damaged. Copy it again.".format(path))
    if header.startswith(b"version https://git-lfs"):
        raise BoardError("{} is a Git LFS pointer, not the model. Run `git lfs pull` to fetch it.".format(path))
    if not header.startswith(b"\x7fELF"):
        raise BoardError("{} is not an ELF file. Give a compiled model's .elf.".format(path))
    if len(header) < 52:
        raise truncated
    if header[4:6] != b"\1\1" or struct.unpack_from("<H", header, 18)[0] != _ARM:
        raise BoardError("{} is not for 32-bit ARM. Compile it with --cpu_arch=arm32.".format(path))
    table_offset, entry_size, count, names_index = struct.unpack_from("<I10xHHH", header, 32)
    length = os.fstat(file.fileno()).st_size
    if length > limits.ELF_BYTES:
        raise BoardError("{} is over the limit of {} MiB. Is it the right file?".format(path, limits.ELF_BYTES >> 20))
    if entry_size != 40 or names_index >= count or table_offset + 40 * count > length:
        raise truncated
    file.seek(table_offset)
    rows = list(struct.iter_unpack("<II8xII16x", file.read(40 * count)))
    sections = [_Section(row[1], row[2], row[3], table_offset + 40 * index) for index, row in enumerate(rows)]
    if any(section.offset + section.size > length for section in sections if section.kind != _NO_BITS):
        raise truncated
    names = _names(path, file, sections[names_index])
    return {
        names[row[0] : row[0] + 512].split(b"\0")[0].decode("latin-1"): section for row, section in zip(rows, sections)
    }


def _names(path: str, file: BinaryIO, section: _Section) -> bytes:
    if section.size > limits.ELF_NAMES_BYTES:
        message = "{} has a table of names over the limit of {} MiB. Is it the right file?"
        raise BoardError(message.format(path, limits.ELF_NAMES_BYTES >> 20))
    return _content(file, section)


def _content(file: BinaryIO, section: _Section) -> bytes:
    file.seek(section.offset)
    return file.read(section.size if section.kind != _NO_BITS else 0)
