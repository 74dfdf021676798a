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


@pytest.fixture(scope="module")
def folder():
    return ROOT / Path(need(os.environ.get("YOLO2DPU_REAL_ELFS"), "YOLO2DPU_REAL_ELFS names no folder", "elfs"))


@pytest.fixture(scope="module", params=["mnist", "densebox", "yolo", "mobilenet_v2"])
def path(folder, request):
    return folder / f"dpu_{request.param}.elf"


@pytest.fixture(scope="module")
def kernel(path):
    return read_elf(path)


@pytest.fixture(scope="module")
def mnist(folder):
    return read_elf(folder / "dpu_mnist.elf")


@pytest.fixture(scope="module")
def mnist_graph(folder):
    return read_deploy(folder / "deploy_model.pb")


@pytest.fixture(scope="module")
def our_mnist(mnist_graph):
    return compiled(mnist_graph)


@pytest.fixture(scope="module")
def adas(folder):
    return read_elf(folder / "dpu_yolo.elf")


def section(elf_bytes, part, kernel):
    return ELFFile(BytesIO(elf_bytes)).get_section_by_name(f".deephi.{part}.{kernel.name}").data()


def test_it_encodes_to_the_same_bytes(path, kernel):
    code = b"".join(encode(node.instructions) for node in kernel.nodes)
    assert code == section(path.read_bytes(), "code", kernel)


def test_it_has_no_hazard(kernel):
    assert first_hazard(kernel) is None


def test_its_debug_twin_has_no_hazard(kernel):
    assert first_hazard(debug_twin(kernel)) is None


def test_it_lies_inside_the_envelope(kernel):
    assert unseen_forms(kernel) == []


def test_our_writer_gives_the_same_tensors_and_any_configuration(path, kernel):
    parts = ["tensor", "configurable"] if kernel.configured else ["tensor"]
    for part in parts:
        assert section(write_elf(kernel), part, kernel) == section(path.read_bytes(), part, kernel)


def test_mnist_equals_its_deploy_model(mnist, mnist_graph):
    inputs = {"noise": noise(mnist_graph), "dim noise": np.abs(noise(mnist_graph) // 2)}
    assert first_fault(mnist, mnist_graph, inputs) is None


def test_mnist_needs_every_token(mnist):
    assert [token for token in tokens(mnist) if first_hazard(without_flags(mnist, *token)) is None] == []


def test_our_mnist_has_the_same_parameters(mnist, our_mnist):
    assert our_mnist.parameters == mnist.parameters


def test_our_mnist_takes_no_more_modelled_cycles(mnist, our_mnist):
    assert time_kernel(our_mnist).cycles <= time_kernel(mnist).cycles


def test_the_debug_twin_of_mnist_computes_the_same(mnist):
    values = np.random.default_rng(0).integers(0, 64, mnist.tensors[0].shape)
    (expected,) = outputs(mnist, values).values()
    (found,) = outputs(debug_twin(mnist), values).values()
    np.testing.assert_array_equal(found, expected)


def adas_candidates(kernel, picture):
    """Decode ADAS's heads as its own program does: a row of left, top, width, height and three scores for each box."""
    heads = outputs(kernel, picture // 2)
    rows = []
    for name, anchors in ADAS_ANCHORS.items():
        position = kernel.tensors[kernel.node(name).outputs[0]].position
        logits = heads[name].reshape(*heads[name].shape[:2], len(anchors), -1) * 2.0**-position
        stride = len(picture) / len(logits)
        for row, column, anchor in np.argwhere(expit(logits[..., 4]) >= 0.5):
            cell = logits[row, column, anchor]
            centre = (expit(cell[:2]) + np.array([column, row])) * stride
            size = np.exp(cell[2:4]) * anchors[anchor]
            scores = expit(cell[4]) * expit(cell[5:])
            rows.append([*(centre - size / 2), *size, *scores])
    return np.array(rows)


def test_adas_gives_a_real_boards_boxes(folder, adas):
    candidates = adas_candidates(adas, cv2.imread(str(folder / "resize.png"))[..., ::-1])
    for index, expected in enumerate(ADAS_ON_A_BOARD):
        kept = candidates[list(cv2.dnn.NMSBoxes(candidates[:, :4], candidates[:, 4 + index], 0.5, 0.3))]
        corners = np.hstack([kept[:, :2], kept[:, :2] + kept[:, 2:4]]) + 1
        assert set(map(tuple, corners.astype(int).tolist())) == expected


def test_the_time_model_gives_about_a_real_boards_time_for_adas(adas):
    assert time_kernel(adas).cycles / 150e3 == pytest.approx(52.5, rel=0.07)
