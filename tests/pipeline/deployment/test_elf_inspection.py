"""`inspect` on a compiled model."""

import json
import re
from pathlib import Path

import pytest

import yolo2dpu
from yolo2dpu import UserError


def test_its_input_dpu_time_and_instructions_are_shown(demo, capsys):
    out = yolo2dpu.build("inspect", model=demo["out"] / "compile/dpu_yolo.elf")
    printed = capsys.readouterr().out
    assert "Input: conv2d_1_convolution, 160x160x3, position 7" in printed
    assert "a B1152 of target 1.4.0" in printed
    found = json.loads((out / "inspect.json").read_text())
    cycles = json.loads((demo["out"] / "compile/compile.json").read_text())["cycles"]
    assert found["estimated_ms"] == pytest.approx(cycles / 150e3, abs=1e-4)
    numbered = re.findall(r"^ *\d+ ([A-Z]+) ", (out / "listing.txt").read_text(), re.MULTILINE)
    assert len(numbered) == sum(node["instructions"] for node in found["nodes"])
    assert numbered[-1] == "END"


@pytest.mark.parametrize(
    ("task", "message"), [("inspect", "cut.elf: it is cut short"), ("quantize", "compiled already")]
)
def test_a_truncated_elf_is_refused(demo, task, message):
    Path("cut.elf").write_bytes((demo["out"] / "compile/dpu_yolo.elf").read_bytes()[:100_000])
    with pytest.raises(UserError, match=message):
        yolo2dpu.build(task, model="cut.elf")
