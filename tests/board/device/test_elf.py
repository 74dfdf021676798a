"""An ELF that would crash the board's library is refused first."""

from pathlib import Path

import pytest

from support.kernels import make_elf
from yolo2dpu.board import BoardError
from yolo2dpu.board.device.elf import check_elf


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<html>", "not an ELF"),
        (make_elf("yolo")[:-1], "truncated"),
        (make_elf("yolo").replace(b"\1\0\x28\0", b"\1\0\xb7\0", 1), "32-bit ARM"),
        (make_elf("tiny_yolo"), "Set name=tiny_yolo"),
        (make_elf("yolo_0"), "split the network"),
        (make_elf("yolo", "first_of_all"), "no node first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_elf_is_refused(content, message):
    Path("model.elf").write_bytes(content)
    with pytest.raises(BoardError, match=f"model.elf.*{message}"):
        check_elf("model.elf", "yolo", ["first"])
