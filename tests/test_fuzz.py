"""Our parsers, on damaged files: each either reads the file or refuses it with a message.

YOLO2DPU_FUZZ=long runs thirty times as many cases, unseeded.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.kernels import make_elf
from support.models import everything, read, seeded_weights
from yolo2dpu import UserError
from yolo2dpu.board import BoardError
from yolo2dpu.board.device.elf import check_elf
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.board.package import Package
from yolo2dpu.datasets.boxes import xywh_of
from yolo2dpu.datasets.choosing import choose_validation
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.cycles import total_cycles
from yolo2dpu.dpu.dcf import _FIELDS, read_dpu, write_dcf
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.reading import read_architecture
from yolo2dpu.pipeline.settings import load_settings

TOKENS = [
    b"",
    b"0",
    b"-1",
    b"1",
    b"7",
    b"0.5",
    b"1e999",
    b"1e308",
    b"nan",
    b"99999999999999999999",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'""',
    b"[route]",
    b"\n",
    b",",
    b"\xff",
    b"\0",
    "²".encode(),
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 2**20),
        st.sampled_from(["token", "number", "byte", "cut"]),
        st.sampled_from(TOKENS),
        st.integers(0, 255),
    ),
    min_size=1,
    max_size=3,
)
NUMBER = re.compile(rb"[\d.]+")
TOKEN = re.compile(rb'"[^"]*"|[\w.]+|\[[^\[\]]*\]')  # a string, a word or a flat list
TINY = read_architecture("yolov3-tiny").graph


def damaged(data, edits):
    """Apply edits to a file's bytes. Each cuts the file short, or replaces a byte, a number or a token."""
    for place, kind, token, byte in edits:
        pattern = NUMBER if kind == "number" else TOKEN
        spans = [match.span() for match in pattern.finditer(data)]
        start = place % (len(data) + 1)
        if kind == "cut":
            data = data[:start]
        elif kind == "byte" or not spans:
            data = data[:start] + bytes([byte]) + data[start + 1 :]
        else:
            start, end = spans[place % len(spans)]
            data = data[:start] + token + data[end:]
    return data


def use_darknet(_):
    """Read m.cfg and m.weights, and check that the model has only finite numbers."""
    model = read(Path("m.cfg"))
    assert all(np.isfinite(conv.weights).all() for conv in model.graph.convs)
    json.dumps(model.describe(), allow_nan=False)


def use_labels(name):
    """Read the labels of a.png, and check that its boxes are finite and not inside out."""
    found = choose_validation(
        "a.png", Path(name) if name.endswith("json") else None, None, ["cat", "dog"], Path("frames")
    )
    for entry in found.entries:
        assert np.isfinite(xywh_of(entry.boxes)).all()
        assert (xywh_of(entry.boxes)[:, 2:] >= 0).all()


def use_dpu(name):
    """Read a DPU's description, time and check a network on it, and write and read it again."""
    found = read_dpu(Path(name))
    assert total_cycles(TINY, found) > 0
    find_problems(TINY, found)
    Path("again.dcf").write_bytes(write_dcf(found))
    assert read_dpu(Path("again.dcf")) == found


def use_manifest(_):
    """Open the package in the working folder, decode blank outputs and verify its files."""
    package = Package(".")
    decoder = Decoder(package.model)
    list(decoder.decode([np.zeros(tensor.shape, np.int8) for tensor in package.tensors[1:]], [1], (9, 9)))
    package.verify()


HWH = "".join(
    f'<PARAMETER NAME="{name}" VALUE="{1 if "MEAN" in name else 3}"/>' for _, name in _FIELDS.values() if name
)
COCO = {
    "categories": [{"id": 1, "name": "cat"}],
    "images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 8}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
}
MANIFEST = {
    "version": 1,
    "kernel": "yolo",
    "model": {
        "width": 8,
        "height": 8,
        "channels": 3,
        "classes": ["a"],
        "heads": [{"shape": [2, 2, 6], "anchors": [[3, 4]], "scale_x_y": 1}],
    },
    "tensors": [{"node": "n", "shape": shape, "position": 4, "sample": "s/t.bin"} for shape in ([8, 8, 3], [2, 2, 6])],
    "coco_ids": [1],
    "memory_bytes": 9,
    "bitstream": None,
    "files": {},
}
# For each file: its sound content, and a function that reads it by name and uses the result.
CASES = {
    "m.cfg": (everything().encode(), use_darknet),
    "m.weights": (seeded_weights(everything()), use_darknet),
    "a.txt": (b"0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.1 0.1\n", use_labels),
    "a.xml": (
        b"<annotation><size><width>8</width><height>8</height></size><object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>4</xmax><ymax>4</ymax></bndbox></object></annotation>",
        use_labels,
    ),
    "a.json": (json.dumps(COCO).encode(), use_labels),
    "d.dcf": (write_dcf(Dpu(summary=b"x")), use_dpu),
    "d.hwh": (f"<S><MODULE>{HWH}</MODULE></S>".encode(), use_dpu),
    "manifest.json": (json.dumps(MANIFEST).encode(), use_manifest),
    "m.elf": (make_elf("yolo", "n"), lambda name: check_elf(name, "yolo", ["n"])),
    "yolo2dpu.toml": (
        b"version = 1\nsize = 320\nclasses = ['a']\nsizes = [32, '64x32']\nprune = 0.5\nout = 'x'\n",
        lambda _: load_settings({}),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_damage_is_read_or_refused(name):
    cv2.imwrite("a.png", np.zeros((8, 8, 3), np.uint8))
    for file in "m.cfg", "m.weights", name:
        Path(file).write_bytes(CASES[file][0])
    sound, reader = CASES[name]
    reader(name)

    @given(EDITS)
    def check(edits):
        Path(name).write_bytes(damaged(sound, edits))
        with suppress(UserError, BoardError):
            reader(name)

    check()
