"""Files that are too large or too deep are refused before anything is allocated for them."""

import json
import os
from pathlib import Path

import pytest

from support.kernels import make_elf
from yolo2dpu.board import BoardError
from yolo2dpu.board.device.elf import check_elf
from yolo2dpu.board.flow import Branch, Source
from yolo2dpu.board.package import Package
from yolo2dpu.board.sinks.journal import Journal


@pytest.mark.parametrize(
    "read",
    [lambda: Package("."), lambda: Journal("manifest.json", "run", Source("any"), Branch().can_skip)],
    ids=["manifest", "journal"],
)
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("[" * 100_000 + "]" * 100_000, "nested past"),
        ("[" * 17 + "]" * 17, "nested past"),
        ('"' + "a" * (17 << 20) + '"', "over the limit"),
    ],
    ids=["very deep", "deep", "long"],
)
def test_json_past_a_limit_is_refused_and_kept(value, message, read):
    text = '{"version": 1, "detections": ' + value + "}\n"
    Path("manifest.json").write_text(text)
    with pytest.raises(BoardError, match=f"manifest.json .*{message}"):
        read()
    assert Path("manifest.json").read_text() == text


def test_an_elf_past_its_limit_is_refused():
    Path("model.elf").write_bytes(make_elf("yolo"))
    os.truncate("model.elf", 1 << 30)
    with pytest.raises(BoardError, match="over the limit of 512 MiB"):
        check_elf("model.elf", "yolo", ["first"])


def test_tensors_past_their_limit_are_refused(demo):
    manifest = json.loads((demo["out"] / "package/manifest.json").read_text())
    manifest["model"]["heads"][0]["outputs"][0]["shape"][:2] = 8192, 8192
    manifest["tensors"][1]["shape"][:2] = 8192, 8192
    Path("manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BoardError, match="tensors over the limit"):
        Package(".")
