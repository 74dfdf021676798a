"""When `compile` writes a cautious ELF, what it records and says of it, and when it leaves none."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import yolo2dpu
from support.graphs import Builder
from yolo2dpu.common.files import sha256_of
from yolo2dpu.dpu.compiler import compile_graph
from yolo2dpu.dpu.description import Limits
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.pipeline.artifacts.schemas.compilation import Compilation
from yolo2dpu.pipeline.deployment import compiling

FAST = Path("out/compile/dpu_yolo.elf")
CAUTIOUS = Path("out/compile/dpu_yolo.cautious.elf")


def compile_with(*pools, **settings):
    """Compile a deploy model that has a 3x3 pool of each of those kinds, and return its compile.json.

    The cautious program avoids such a max pool, and not such an average.
    """
    build = Builder((8, 8, 24))
    last = build.conv("image", 16)
    for kind in pools:
        last = build.pool(last, (3, 3), (1, 1), "VALID", kind)
    Path("net.pb").write_bytes(write_deploy(build.graph(build.conv(last, 14))))
    return Compilation.read(yolo2dpu.build("compile", model="net.pb", **settings))


def names(forms):
    return [name for form in forms for name in form.names]


def one_line(text):
    return " ".join(text.split())


def test_the_record_describes_the_file():
    cautious = compile_with("max").cautious
    kernel = read_elf(CAUTIOUS, "yolo")
    assert cautious.file == CAUTIOUS.name
    assert cautious.sha256 == sha256_of(CAUTIOUS)
    assert cautious.cycles == round(time_kernel(kernel).cycles)
    assert names(cautious.avoided_forms) == ["POOL max 3x3/1"]
    assert cautious.unseen_forms == unseen_forms(kernel) == []


def test_the_user_is_told_of_it_and_of_its_cost(capsys):
    cycles = compile_with("max", clock=10).cautious.cycles
    printed = one_line(capsys.readouterr().out)
    assert f"{CAUTIOUS} avoids them all" in printed
    assert f"It takes {cycles / 1e4:.1f} ms of the DPU: an estimated" in printed


def test_what_it_could_not_avoid_is_listed_apart(capsys):
    cautious = compile_with("max", "average").cautious
    assert names(cautious.avoided_forms) == ["POOL max 3x3/1"]
    assert names(cautious.unseen_forms) == ["POOL average 3x3/1"]
    assert "avoids all but 1" in one_line(capsys.readouterr().out)


@pytest.mark.parametrize("pools", [(), ("average",)], ids=["no unseen form", "none avoidable"])
def test_one_that_would_avoid_nothing_is_not_written_and_the_last_one_goes(pools):
    compile_with("max")
    assert compile_with(*pools).cautious is None
    assert not CAUTIOUS.exists()


def test_the_one_of_another_name_goes():
    compile_with("max")
    assert compile_with("max", name="other").cautious.file == "dpu_other.cautious.elf"
    assert [path.name for path in CAUTIOUS.parent.glob("*.cautious.elf")] == ["dpu_other.cautious.elf"]


def test_an_elf_from_elsewhere_gets_one_too():
    ours = compile_with("max").cautious
    shutil.copy(FAST, "theirs.elf")
    assert compile_with("max", elf="theirs.elf").cautious == ours


def test_with_compiler_dnnc_our_compiler_writes_none():
    compile_with("max")
    shutil.copy(FAST, "theirs.elf")
    assert compile_with("max", elf="theirs.elf", compiler="dnnc").cautious is None
    assert not CAUTIOUS.exists()


def test_a_copy_of_it_can_be_the_only_elf():
    compile_with("max")
    shutil.copy(CAUTIOUS, "safe.elf")
    found = compile_with("max", elf="safe.elf")
    assert found.fault is None
    assert found.unseen_forms == []
    assert not CAUTIOUS.exists()


def test_a_faulty_one_is_left_out_with_a_warning(monkeypatch, capsys):
    def careless(graph, dpu, name, cautious=False):
        last = graph.convs[-1]
        wrong = graph.replacing([replace(last, weights=last.weights // 2)])
        return compile_graph(wrong if cautious else graph, dpu, name, cautious)

    monkeypatch.setattr(compiling, "compile_graph", careless)
    assert compile_with("max").cautious is None
    assert "left out, since our compiler went wrong: the first wrong layer is conv3" in one_line(
        capsys.readouterr().err
    )
    assert FAST.exists()
    assert not CAUTIOUS.exists()


def test_one_that_the_boards_memory_cannot_hold_is_left_out_with_a_warning(monkeypatch, capsys):
    monkeypatch.setattr(compiling, "LIMITS", Limits(memory_bytes=1000))
    assert compile_with("max").cautious is None
    assert "needs more memory than the board has" in one_line(capsys.readouterr().err)
