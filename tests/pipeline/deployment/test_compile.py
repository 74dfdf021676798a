"""`compile`: our own compiler's ELF, those from elsewhere, and deploy models that are quantized already."""

import io
import json
import re
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import yolo2dpu
from support import ROOT
from support.kernels import outputs
from support.reference import run_deploy
from yolo2dpu import UserError
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.dcf import write_dcf
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network.formats.tensorflow.deploy import read_deploy
from yolo2dpu.pipeline.deployment import compiling


def test_a_dpu_that_lacks_an_option_refuses_the_layers_that_need_it(data, small):
    with pytest.raises(UserError, match=r"(?s)ZedBoard\.dcf.*conv2d_1/convolution.*no leaky ReLU.*no depthwise"):
        yolo2dpu.build("compile", dcf=data / "vendor/dcf/ZedBoard.dcf", **small)


@pytest.mark.parametrize(
    ("abi", "release"), [(0x10007, "DNNDK 3.0 or earlier (ABI 1.7)"), (0x20001, "Vitis AI (ABI 2.1)")]
)
def test_an_elf_of_another_release_is_caught(small, capsys, abi, release):
    elf = bytearray((yolo2dpu.build("compile", **small) / "compile/dpu_yolo.elf").read_bytes())
    metadata = ELFFile(io.BytesIO(elf)).get_section_by_name(".deephi.metadata.yolo")["sh_offset"]
    struct.pack_into("<I", elf, metadata + 36, abi)
    Path("theirs.elf").write_bytes(elf)
    yolo2dpu.build("package", elf="theirs.elf", **small)
    assert f"theirs.elf was compiled by {release}" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(UserError, match=r"Set name=yolo.*compiler=builtin"):
        yolo2dpu.build("compile", elf="theirs.elf", name="other", **small)


def test_a_fault_in_our_own_program_stops_the_run(small, monkeypatch):
    def careless(graph, dpu, name):
        return compile_graph(graph.replacing([replace(graph.convs[1], weights=-graph.convs[1].weights)]), dpu, name)

    monkeypatch.setattr(compiling, "compile_graph", careless)
    with pytest.raises(
        UserError, match=r"our compiler went wrong: the first wrong layer is conv2d_1/.* hold conv2d_2/"
    ):
        yolo2dpu.build("package", **small)
    assert not Path("out/compile").exists()


@pytest.mark.parametrize(
    ("dpu", "message"),
    [
        ({"instruction_set": 0x141}, r"other.dcf is for target 1\.4\.1"),
        ({"instruction_set": 0x130}, r"other.dcf is for target 1\.3\.0"),
        ({"port_bits": 128, "pixel_parallel": 8}, "other.dcf is the B2304 of a 64-bit Zynq UltraScale"),
    ],
)
def test_another_target_or_board_is_refused_before_any_work(small, dpu, message):
    Path("other.dcf").write_bytes(write_dcf(Dpu(**dpu)))
    with pytest.raises(UserError, match=message):
        yolo2dpu.build("package", dcf="other.dcf", **small)
    assert not Path("out").exists()


def test_a_deploy_model_goes_straight_to_a_rehearsal(demo, capsys):
    cfg = ROOT / "demo/demo.cfg"
    shutil.copy(demo["out"] / "quantize_results/deploy_model.pb", "mine.pb")
    out = yolo2dpu.build("rehearse", model="mine.pb", cfg=cfg, names=cfg.with_suffix(".names"))
    assert re.findall(r"^\.  (\w+)", capsys.readouterr().out, re.MULTILINE) == ["compile", "package", "rehearse"]
    assert (out / "package/dpu_yolo.elf").read_bytes() == (demo["out"] / "package/dpu_yolo.elf").read_bytes()
    assert json.loads((out / "rehearsal/detections.json").read_text())["images"][0]["detections"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "Add cfg="), ({"cfg": "yolov3"}, "made from"), ({"cfg": ROOT / "demo/demo.cfg", "size": 64}, "Remove size=")],
)
def test_a_deploy_model_needs_its_own_cfg_and_size(demo, settings, message):
    with pytest.raises(UserError, match=message):
        yolo2dpu.build("package", model=demo["out"] / "quantize_results/deploy_model.pb", **settings)


@pytest.mark.parametrize("name", ["miniresnet_dnndk31", "cfgflow_vai1x", "mnist_vai12_b", "mnist_dnndk31_pynqz2"])
def test_the_vendors_deploy_models_compile(data, name, capsys):
    path = data / "vendor" / name / "deploy_model.pb"
    kernel = read_elf(yolo2dpu.build("compile", model=path) / "compile/dpu_yolo.elf")
    assert ("averages over its padding" in capsys.readouterr().err) == (name == "cfgflow_vai1x")
    graph = read_deploy(path)
    values = noise(graph)
    expected = run_deploy(path.read_bytes(), values * 2.0**-graph.input.position)
    (found,) = outputs(kernel, values).values()
    assert found.ravel().tolist() == list(expected.values())[-1].ravel().tolist()


def test_a_missing_bench_file_is_refused_before_any_work(small):
    with pytest.raises(UserError, match=r"typo\.json"):
        yolo2dpu.build("compile", bench="typo.json", **small)
    assert not Path("out/compile").exists()
