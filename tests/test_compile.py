import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import yolo2dpu
from support import DNNC, run
from support.dnnc import make_elf
from support.models import conv, everything, head, net, pool, read, seeded_weights, write_model
from yolo2dpu import UserError
from yolo2dpu.board import BoardError
from yolo2dpu.board._elf import check_elf
from yolo2dpu.dpu._checks import find_problems
from yolo2dpu.dpu._cycles import estimated_ms
from yolo2dpu.dpu._dcf import read_dpu, write_dcf
from yolo2dpu.dpu._description import Dpu
from yolo2dpu.network._formats._deploy import Encoding, read_deploy, write_deploy
from yolo2dpu.network._reading import read_architecture
from yolo2dpu.pipeline._elf_check import dpu_nodes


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
    assert all(f"_dpu_mnist_{node}_code" in (folder / "dpu_mnist.readelf.txt").read_text() for node in dpu_nodes(graph))
    with pytest.raises(UserError, match=r"(?s)ZedBoard\.dcf.*conv2d_1/convolution.*no leaky ReLU.*no depthwise"):
        yolo2dpu.build("compile", dcf=data / "vendor/dcf/ZedBoard.dcf", **small)


def test_the_cycle_count_is_near_the_tutorials_reported_times():
    assert estimated_ms(read_architecture("yolov3").graph, Dpu(), 150) == pytest.approx(450, rel=0.03)
    assert estimated_ms(read_architecture("yolov3-tiny").graph, Dpu(), 150) == pytest.approx(45, rel=0.07)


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


def test_the_hand_off_stands_alone_and_its_elf_comes_back(small, capsys, monkeypatch):
    out = yolo2dpu.build("package", name="my_net", **small)
    assert (
        "dpu_my_net.elf is missing" in capsys.readouterr().out
        and "CANNOT RUN YET" in (out / "package/README.txt").read_text()
    )
    away = Path(shutil.copytree(out / "compile", "another machine's $folder"))
    monkeypatch.setenv("STANDIN_DNNC", "picky")
    assert "from the form resize-by-size" in run(["sh", away / "compile.sh", *DNNC.split()]).stdout
    run(["python3", "reencode.py", "both", "other.pb"], cwd=away)
    assert (away / "other.pb").read_bytes() == write_deploy(read_deploy(away / "deploy_model.pb"), Encoding(True, True))
    with (away / "dpu_my_net.elf").open("rb") as file:
        section = ELFFile(file).get_section_by_name(".deephi.parameter.my_net")
        assert check_elf(file.name, "my_net", ["conv2d_1_convolution"]) == (section["sh_offset"], section["sh_size"])
    yolo2dpu.build("package", name="my_net", elf=away / "dpu_my_net.elf", **small)
    assert (out / "package/dpu_my_net.elf").exists() and "not this model's" not in capsys.readouterr().err

    Path("model.weights").write_bytes(seeded_weights(everything(), seed=1))
    yolo2dpu.build("package", name="my_net", elf=away / "dpu_my_net.elf", **small)
    assert "not this model's" in capsys.readouterr().err
    yolo2dpu.build("compile", name="my_net", **small)
    shutil.copy(away / "dpu_my_net.elf", out / "compile")  # as if compile.sh had been run there before the change
    yolo2dpu.build("package", name="my_net", **small)
    assert (out / "compile/dpu_my_net.elf").exists() and not (out / "package/dpu_my_net.elf").exists()


@pytest.mark.parametrize(("mood", "message"), [("split", r"split the network.*layer \[up_1\]"), ("old", "DNNDK 3.0")])
def test_dnncs_failures_are_explained(small, monkeypatch, mood, message):
    monkeypatch.setenv("STANDIN_DNNC", mood)
    with pytest.raises(UserError, match=f"(?s){message}"):
        yolo2dpu.build("compile", dnnc=DNNC, **small)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<html>", "not an ELF"),
        (make_elf("yolo", ["first"])[:-1], "truncated"),
        (make_elf("yolo", ["first"], machine=183), "32-bit ARM"),
        (make_elf("tiny_yolo", ["first"]), "Set name=tiny_yolo"),
        (make_elf("yolo_0", ["first"]), "split the network"),
        (make_elf("yolo", ["first_of_all"]), "no node first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_elf_is_refused(content, message):
    Path("model.elf").write_bytes(content)
    with pytest.raises(BoardError, match=f"model.elf.*{message}"):
        check_elf("model.elf", "yolo", ["first"])
