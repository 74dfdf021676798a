from contextlib import suppress
from dataclasses import replace
from functools import cache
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


@cache
def example():
    build = Builder((6, 6, 3))
    first = build.conv("image", 2, (3, 3))
    second = build.pool(build.conv(first, 0, (3, 3), kind="depthwise"), (2, 2), (1, 1))
    graph = build.graph(build.conv(build.concat(first, build.add(first, second)), 2))
    return graph, write_elf(compiled(graph))


def test_the_sections_and_symbols_are_those_of_dnncs_mnist(data):
    folder = data / "vendor/mnist_dnndk31_pynqz2"
    theirs = (folder / "dpu_mnist.readelf.txt").read_text()
    kernel = replace(compiled(read_deploy(folder / "deploy_model.pb")), name="mnist")
    elf = ELFFile(BytesIO(write_elf(kernel)))
    places = [theirs.index(section.name[:17]) for section in list(elf.iter_sections())[1:]]
    assert places == sorted(places) and len(places) == 11
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())[2:]
    assert len(symbols) == 12 and all(symbol.name in theirs for symbol in symbols)
    assert all(section["sh_offset"] % 4 == 0 for section in list(elf.iter_sections())[4:10])


def test_the_configuration_is_the_dpus():
    dpu = Dpu(pixel_parallel=8, input_parallel=10, output_parallel=10, depthwise_parallel=4, leaky_relu=0)
    assert compiled(example()[0], dpu).dpu == dpu
    with pytest.raises(UserError, match=r"for target 1\.4\.1"):
        parse_elf(write_elf(replace(parse_elf(example()[1]), dpu=replace(B1152, instruction_set=0x141))))


def test_the_board_lends_parameters_to_a_file_without_any():
    kernel = parse_elf(example()[1])
    Path("whole.elf").write_bytes(example()[1])
    Path("light.elf").write_bytes(write_elf(replace(kernel, parameters=bytes(4))))
    lend_parameters("whole.elf", "light.elf", "net")
    assert write_elf(parse_elf(Path("light.elf").read_bytes())) == example()[1]


def test_a_file_cut_anywhere_is_refused():
    whole = example()[1]
    for length in range(0, len(whole), 37):
        with pytest.raises(UserError, match=r"cut short|not an ELF|damaged"):
            parse_elf(whole[:length])


@given(st.randoms(use_true_random=True))
def test_a_damaged_file_is_refused_or_shown_and_checked(random):
    graph, damaged = example()[0], bytearray(example()[1])
    for _ in range(random.choice([1, 1, 3])):
        damaged[random.randrange(len(damaged))] ^= 1 << random.randrange(8)
    Path("damaged.elf").write_bytes(damaged)
    with suppress(UserError):
        write_inspection(Path("damaged.elf"), 150, Path())
    with suppress(UserError):
        finding = first_fault(parse_elf(bytes(damaged)), graph, {"noise": noise(graph)})
        assert finding is None or "first wrong layer" in str(finding)
