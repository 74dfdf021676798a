"""dnnc's own programs, which keep the decoder, the emulator and the checker honest.

YOLO2DPU_REAL_ELFS names a folder with the files that docs/verification.md lists. They are not ours to pass on.
"""

import os
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from scipy.special import expit

from support import ROOT, need
from support.kernels import compiled, outputs, tokens, without_flags
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.envelope import unseen_forms
from yolo2dpu.dpu.isa import encode
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.timing import time_kernel
from yolo2dpu.dpu.verification import first_fault, noise
from yolo2dpu.network.formats.tensorflow.deploy import read_deploy

ADAS_ANCHORS = {
    "layer81_conv": [(123, 100), (167, 83), (98, 174), (165, 158), (347, 98)],
    "layer93_conv": [(76, 37), (40, 97), (74, 64), (105, 63), (66, 131)],
    "layer105_conv": [(18, 46), (33, 29), (47, 23), (28, 68), (52, 42)],
    "layer117_conv": [(5.5, 7), (8, 17), (14, 11), (13, 29), (24, 17)],
}
# Cars, people and cycles, as a PYNQ-Z2 drew them in a screenshot of that repository.
ADAS_ON_A_BOARD = [
    {(-1, 99, 106, 213), (114, 95, 179, 144), (77, 104, 142, 168), (188, 95, 226, 126)}
    | {(163, 100, 183, 136), (357, 35, 512, 174), (226, 102, 251, 118)},
    {(190, 91, 208, 137), (231, 96, 245, 124)},
    {(234, 109, 241, 130)},
]


@pytest.fixture
def folder():
    return ROOT / Path(need(os.environ.get("YOLO2DPU_REAL_ELFS"), "YOLO2DPU_REAL_ELFS names no folder", "elfs"))


@pytest.mark.parametrize("name", ["mnist", "densebox", "yolo", "mobilenet_v2"])
def test_it_encodes_to_the_same_bytes_is_ordered_and_lies_in_the_envelope(folder, name):
    path = folder / f"dpu_{name}.elf"
    kernel, elf = read_elf(path), ELFFile(BytesIO(path.read_bytes()))
    code = b"".join(encode(node.instructions) for node in kernel.nodes)
    assert code == elf.get_section_by_name(f".deephi.code.{name}").data()
    assert first_hazard(kernel) is None and first_hazard(debug_twin(kernel)) is None
    assert unseen_forms(kernel) == []
    rewritten = ELFFile(BytesIO(write_elf(kernel)))
    for part in ("configurable", "tensor") if kernel.configured else ():
        title = f".deephi.{part}.{name}"
        assert rewritten.get_section_by_name(title).data() == elf.get_section_by_name(title).data()


def test_mnist_equals_its_deploy_model_needs_every_token_and_is_no_faster_than_ours(folder):
    kernel, graph = read_elf(folder / "dpu_mnist.elf"), read_deploy(folder / "deploy_model.pb")
    assert first_fault(kernel, graph, {"noise": noise(graph), "dim noise": np.abs(noise(graph) // 2)}) is None
    assert all(first_hazard(without_flags(kernel, *token)) for token in tokens(kernel))
    ours = compiled(graph)
    assert ours.parameters == kernel.parameters and time_kernel(ours).cycles <= time_kernel(kernel).cycles


def test_adas_gives_a_real_boards_boxes_in_about_its_time(folder):
    kernel = read_elf(folder / "dpu_yolo.elf")
    heads, found = outputs(kernel, cv2.imread(str(folder / "resize.png"))[..., ::-1] // 2), []
    for name, anchors in ADAS_ANCHORS.items():
        position = kernel.tensors[kernel.node(name).outputs[0]].position
        logits = heads[name].reshape(*heads[name].shape[:2], 5, 8) * 2.0**-position
        for row, column, anchor in np.argwhere(expit(logits[..., 4]) >= 0.5):
            cell = logits[row, column, anchor]
            centre, size = (
                (expit(cell[:2]) + np.array([column, row])) * 256 / len(logits),
                np.exp(cell[2:4]) * anchors[anchor],
            )
            found.append([*(centre - size / 2), *size, *(expit(cell[4]) * expit(cell[5:]))])
    table = np.array(found)
    for index, expected in enumerate(ADAS_ON_A_BOARD):
        kept = table[list(cv2.dnn.NMSBoxes(table[:, :4], table[:, 4 + index], 0.5, 0.3))]
        corners = np.hstack([kept[:, :2], kept[:, :2] + kept[:, 2:4]]) + 1
        assert set(map(tuple, corners.astype(int).tolist())) == expected
    assert time_kernel(kernel).cycles / 150e3 == pytest.approx(52.5, rel=0.07)


def test_the_debug_twin_of_dnncs_program_computes_the_same(folder):
    kernel = read_elf(folder / "dpu_mnist.elf")
    values = np.random.default_rng(0).integers(0, 64, kernel.tensors[0].shape)
    twin = debug_twin(kernel)
    np.testing.assert_array_equal(*(next(iter(outputs(each, values).values())) for each in (kernel, twin)))
