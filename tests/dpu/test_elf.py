"""ELF files, written and read."""

from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import Builder
from support.kernels import B1152, compiled
from yolo2dpu import UserError
from yolo2dpu.board.device.elf import lend_parameters
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.elf_reader import parse_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.verification import first_fault, noise
from yolo2dpu.network.formats.tensorflow.deploy import read_deploy
from yolo2dpu.pipeline.deployment.elf_inspection import write_inspection


@pytest.fixture(scope="module")
def graph():
    build = Builder((6, 6, 3))
    first = build.conv("image", 2, (3, 3))
    second = build.pool(build.conv(first, 0, (3, 3), kind="depthwise"), (2, 2), (1, 1))
    return build.graph(build.conv(build.concat(first, build.add(first, second)), 2))


@pytest.fixture(scope="module")
def elf(graph):
    return write_elf(compiled(graph))


@pytest.fixture(scope="module")
def our_mnist(data):
    graph = read_deploy(data / "vendor/mnist_dnndk31_pynqz2/deploy_model.pb")
    return ELFFile(BytesIO(write_elf(replace(compiled(graph), name="mnist"))))


@pytest.fixture(scope="module")
def readelf_of_dnncs_mnist(data):
    return (data / "vendor/mnist_dnndk31_pynqz2/dpu_mnist.readelf.txt").read_text()


def test_the_sections_are_dnncs_in_the_same_order(our_mnist, readelf_of_dnncs_mnist):
    _, *sections = our_mnist.iter_sections()
    places = [readelf_of_dnncs_mnist.index(section.name[:17]) for section in sections]  # readelf cuts long names
    assert len(places) == 11
    assert places == sorted(places)


def test_the_symbols_are_dnncs(our_mnist, readelf_of_dnncs_mnist):
    _null, _file, *symbols = our_mnist.get_section_by_name(".symtab").iter_symbols()
    assert len(symbols) == 12
    assert [symbol.name for symbol in symbols if symbol.name not in readelf_of_dnncs_mnist] == []


def test_the_records_that_the_library_reads_in_place_are_aligned(our_mnist):
    sections = list(our_mnist.iter_sections())[4:10]
    assert [section["sh_offset"] % 4 for section in sections] == [0] * 6


def test_the_configuration_is_the_dpus(graph):
    dpu = Dpu(pixel_parallel=8, input_parallel=10, output_parallel=10, depthwise_parallel=4, leaky_relu=0)
    assert compiled(graph, dpu).dpu == dpu


def test_a_file_for_another_target_is_refused(elf):
    kernel = replace(parse_elf(elf), dpu=replace(B1152, instruction_set=0x141))
    with pytest.raises(UserError, match=r"for target 1\.4\.1"):
        parse_elf(write_elf(kernel))


def test_the_board_lends_parameters_to_a_file_without_any(elf):
    Path("whole.elf").write_bytes(elf)
    Path("light.elf").write_bytes(write_elf(replace(parse_elf(elf), parameters=bytes(4))))
    lend_parameters("whole.elf", "light.elf", "net")
    assert write_elf(parse_elf(Path("light.elf").read_bytes())) == elf


def test_a_file_cut_anywhere_is_refused(elf):
    for length in range(0, len(elf), 37):
        with pytest.raises(UserError, match=r"cut short|not an ELF|damaged"):
            parse_elf(elf[:length])


@given(random=st.randoms(use_true_random=True))
def test_a_damaged_file_is_refused_or_shown_and_checked(graph, elf, random):
    damaged = bytearray(elf)
    for _ in range(random.choice([1, 1, 3])):
        damaged[random.randrange(len(damaged))] ^= 1 << random.randrange(8)
    Path("damaged.elf").write_bytes(damaged)
    with suppress(UserError):
        write_inspection(Path("damaged.elf"), 150, Path())
    with suppress(UserError):
        finding = first_fault(parse_elf(bytes(damaged)), graph, {"noise": noise(graph)})
        assert finding is None or "first wrong layer" in str(finding)
