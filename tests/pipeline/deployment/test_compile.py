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
from support import DNNC, ROOT, run
from support.graphs import Builder
from support.kernels import make_elf, outputs
from support.models import conv, everything, head, net, pool, read, seeded_weights, write_model
from support.reference import run_deploy
from yolo2dpu import UserError
from yolo2dpu.board import BoardError
from yolo2dpu.board.device.elf import check_elf
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.cycles import estimated_ms
from yolo2dpu.dpu.dcf import read_dpu, write_dcf
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.kernel import end_nodes
from yolo2dpu.dpu.speed import compiled_ms
from yolo2dpu.dpu.verification import noise
from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.network.formats.tensorflow.deploy import Encoding, read_deploy, write_deploy
from yolo2dpu.pipeline.deployment import compiling


def test_real_dcf_files_byte_for_byte(data):
    vendor = data / "vendor"
    assert write_dcf(Dpu()) == (vendor / "dcf/pynqz2_dpu.dcf").read_bytes()
    designs = sorted(vendor.glob("*/*.hwh"))
    for hwh in designs:
        assert write_dcf(read_dpu(hwh)) in [path.read_bytes() for path in hwh.parent.glob("*.dcf")], hwh
    assert len(designs) == 3 and all(write_dcf(read_dpu(path)) == path.read_bytes() for path in vendor.glob("*/*.dcf"))


def test_what_dnnc_really_compiled_passes_and_the_zedboard_refuses_leaky_relu(data, small):
    folder = data / "vendor/mnist_dnndk31_pynqz2"
    graph = read_deploy(folder / "deploy_model.pb")
    assert find_problems(graph, Dpu()) == []
    assert all(f"_dpu_mnist_{node}_code" in (folder / "dpu_mnist.readelf.txt").read_text() for node in end_nodes(graph))
    with pytest.raises(UserError, match=r"(?s)ZedBoard\.dcf.*conv2d_1/convolution.*no leaky ReLU.*no depthwise"):
        yolo2dpu.build("compile", dcf=data / "vendor/dcf/ZedBoard.dcf", **small)


def test_the_cycle_count_is_near_the_tutorials_reported_times():
    assert estimated_ms(read_architecture("yolov3").graph, Dpu(), 150) == pytest.approx(450, rel=0.04)
    assert estimated_ms(read_architecture("yolov3-tiny").graph, Dpu(), 150) == pytest.approx(45, rel=0.1)


def test_the_lanes_are_rows():
    def milliseconds(measure, height, width):
        build = Builder((height, width, 96))
        return measure(build.graph(build.conv("image", 96, (3, 3))), Dpu(), 150)

    assert milliseconds(estimated_ms, 5, 40) == milliseconds(estimated_ms, 8, 40) == 2 * 40 * 8 * 72 / 150e3
    assert milliseconds(estimated_ms, 40, 5) == 10 * 5 * 8 * 72 / 150e3
    for size in (5, 80), (80, 5):
        assert milliseconds(compiled_ms, *size) == pytest.approx(milliseconds(estimated_ms, *size), rel=0.2)


@pytest.mark.parametrize(
    ("layers", "dpu", "message"),
    [
        (conv(4, 17), {}, "17x17 kernel"),
        (conv(4, 3, 8), {}, "stride of 8"),
        (conv(3100), {}, "3100 channels"),
        (conv(1024) + conv(2, 5), {}, "weight bank"),
        (pool(16, 2) + pool(16, 16), {}, "16x16 kernel"),
        (conv(4, 1, 1, "relu6"), {"conv_relu6": 0}, "no ReLU6"),
        (conv(4), {"leaky_relu": 0}, "no leaky ReLU"),
    ],
)
def test_what_will_not_run_is_named(tmp_path, layers, dpu, message):
    Path("other.dcf").write_bytes(write_dcf(Dpu(**dpu)))
    problems = find_problems(read(write_model(tmp_path, net(layers, head()))).graph, read_dpu(Path("other.dcf")))
    assert any(re.match(rf"\w+_\d/\w+.*{message}", problem) for problem in problems), problems


def test_memory_and_shifts_are_checked(demo):
    assert "contiguous memory" in find_problems(read_architecture("yolov3", (2048, 2048)).graph, Dpu())[0]
    graph = read_deploy(demo["out"] / "compile/deploy_model.pb")
    assert "output shift" in find_problems(graph.replacing([replace(graph.convs[0], weights_position=40)]), Dpu())[0]


def facts(out):
    return json.loads((out / "compile/compile.json").read_text())


def test_the_hand_off_stands_alone_and_its_elf_comes_back(small, capsys, monkeypatch):
    small |= {"name": "my_net"}
    out = yolo2dpu.build("package", compiler="dnnc", **small)
    assert "dpu_my_net.elf is missing" in capsys.readouterr().out
    assert "CANNOT RUN YET" in (out / "package/README.txt").read_text()
    with pytest.raises(UserError, match="Remove compiler=dnnc"):
        yolo2dpu.build("rehearse", compiler="dnnc", **small)
    away = Path(shutil.copytree(out / "compile", "another machine's $folder"))
    monkeypatch.setenv("STANDIN_DNNC", "picky")
    assert "from the form resize-by-size" in run(["sh", away / "compile.sh", *DNNC.split()]).stdout
    run(["python3", "reencode.py", "both", "other.pb"], cwd=away)
    assert (away / "other.pb").read_bytes() == write_deploy(read_deploy(away / "deploy_model.pb"), Encoding(True, True))
    theirs, in_place, packed = (folder / "dpu_my_net.elf" for folder in (away, out / "compile", out / "package"))
    yolo2dpu.build("package", elf=theirs, **small)
    assert packed.read_bytes() == theirs.read_bytes() and "warning" not in capsys.readouterr().err

    yolo2dpu.build("package", **small)
    assert read_elf(packed).compiler.startswith("yolo2dpu")
    shutil.copy(theirs, in_place)  # as if compile.sh had been run there
    for extra in {}, {"elf": in_place}, {}:
        yolo2dpu.build("package", **small | extra)
        assert packed.read_bytes() == theirs.read_bytes() and facts(out)["compiler"] == "compile.sh"

    Path("other.dcf").write_bytes(write_dcf(Dpu(input_parallel=10, output_parallel=10)))
    for change in {"dcf": "other.dcf"}, {"size": 64}:
        yolo2dpu.build("package", compiler="dnnc", **small | change)
        assert "another model or DPU" in capsys.readouterr().err and not packed.exists()
    Path("model.weights").write_bytes(seeded_weights(everything(), seed=1))
    yolo2dpu.build("package", compiler="dnnc", **small)
    assert "left out" in capsys.readouterr().err and in_place.exists() and not packed.exists()
    yolo2dpu.build("package", **small)
    assert in_place.with_suffix(".elf.orig").read_bytes() == theirs.read_bytes() != packed.read_bytes()
    yolo2dpu.build("package", elf=theirs, force="yes", **small)
    assert "not this model's" in capsys.readouterr().err and packed.read_bytes() == theirs.read_bytes()


def test_dnnc_on_path_is_preferred_and_its_fault_stops_the_run(small, capsys, monkeypatch, tmp_path):
    Path("dnnc").write_text(f'#!/bin/sh\nSTANDIN_DNNC=faulty exec {DNNC} "$@"\n')
    Path("dnnc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(UserError, match=r"first wrong layer.*force=yes"):
        yolo2dpu.build("package", **small)
    out = yolo2dpu.build("package", force="yes", **small)
    wrong = read_deploy(out / "compile/deploy_model.pb").convs[3].name
    assert f"first wrong layer is {wrong}: on a picture" in capsys.readouterr().err
    assert facts(out)["compiler"] == "dnnc" and (out / "package/dpu_yolo.elf").exists()
    yolo2dpu.build("compile", compiler="builtin", **small)
    assert (facts(out)["compiler"], facts(out)["fault"]) == ("builtin", None)
    assert facts(out)["cycles"] == pytest.approx(sum(node["cycles"] for node in facts(out)["nodes"]), abs=20)
    assert {"POOL": ["max 5x5/1"]}.items() <= {
        form["quantity"]: form["values"] for form in facts(out)["unseen_forms"]
    }.items()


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
    for settings, message in (
        ({}, "Add cfg="),
        ({"cfg": "yolov3"}, "made from"),
        ({"cfg": cfg, "size": 64}, "Remove size="),
    ):
        with pytest.raises(UserError, match=message):
            yolo2dpu.build("package", model="mine.pb", **settings)


@pytest.mark.parametrize("name", ["miniresnet_dnndk31", "cfgflow_vai1x", "mnist_vai12_b", "mnist_dnndk31_pynqz2"])
def test_the_vendors_deploy_models_compile(data, name, capsys):
    path = data / "vendor" / name / "deploy_model.pb"
    kernel = read_elf(yolo2dpu.build("compile", model=path) / "compile/dpu_yolo.elf")
    assert ("averages over its padding" in capsys.readouterr().err) == (name == "cfgflow_vai1x")
    values = noise(graph := read_deploy(path))
    expected = run_deploy(path.read_bytes(), values * 2.0**-graph.input.position)
    (found,) = outputs(kernel, values).values()
    assert found.ravel().tolist() == list(expected.values())[-1].ravel().tolist()


def test_inspect_shows_an_elf_and_names_a_cut_one(demo, capsys):
    elf = demo["out"] / "compile/dpu_yolo.elf"
    out = yolo2dpu.build("inspect", model=elf)
    printed, found = capsys.readouterr().out, json.loads((out / "inspect.json").read_text())
    assert "Input: conv2d_1_convolution, 160x160x3, position 7" in printed and "a B1152 of target 1.4.0" in printed
    assert found["estimated_ms"] == pytest.approx(facts(demo["out"])["cycles"] / 150e3, abs=1e-4)
    numbered = re.findall(r"^ *\d+ ([A-Z]+) ", (out / "listing.txt").read_text(), re.MULTILINE)
    assert len(numbered) == sum(node["instructions"] for node in found["nodes"]) and numbered[-1] == "END"
    Path("cut.elf").write_bytes(elf.read_bytes()[:100_000])
    for task, message in ("inspect", "cut.elf: it is cut short"), ("quantize", "compiled already"):
        with pytest.raises(UserError, match=message):
            yolo2dpu.build(task, model="cut.elf")


@pytest.mark.parametrize(("mood", "message"), [("split", r"split the network.*layer \[up_1\]"), ("old", "DNNDK 3.0")])
def test_dnncs_failures_are_explained(small, monkeypatch, mood, message):
    monkeypatch.setenv("STANDIN_DNNC", mood)
    with pytest.raises(UserError, match=f"(?s){message}"):
        yolo2dpu.build("compile", dnnc=DNNC, **small)
    assert "[DNNC]" in Path("out/compile/dnnc.log").read_text() and Path("out/compile/compile.sh").exists()
    yolo2dpu.build("compile", **small)
    assert not Path("out/compile/dnnc.log").exists()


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


def test_a_design_with_an_older_dpu_ip_is_named():
    Path("old.hwh").write_text('<EDKSYSTEM><MODULE VLNV="xilinx.com:ip:dpu_eu:2.0"/></EDKSYSTEM>')
    with pytest.raises(UserError, match=r"version 2\.0 of the DPU IP, which is not served"):
        read_dpu(Path("old.hwh"))
