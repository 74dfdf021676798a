"""anchors= and masks=, with and without a cfg."""

from pathlib import Path

import pytest

from support.models import everything, read, write_model
from yolo2dpu import UserError
from yolo2dpu.board.model.codings import ExpCoding
from yolo2dpu.board.model.description import MERGED, Head
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def

SMALL = (6, 8), (12, 10)
LARGE = (20, 24), (36, 30)


@pytest.fixture
def cfg(tmp_path):
    cfg = write_model(tmp_path, everything())
    Path("model.pb").write_bytes(write_graph_def(read(cfg).graph))
    return cfg


def without_cfg(anchors, masks=None, **options):
    return read_model(identify(Path("model.pb")), size=(32, 32), anchors=GivenAnchors(anchors, masks), **options)


def anchors_of(model):
    return [head.anchors for head in model.heads]


@pytest.mark.parametrize(
    "text",
    [
        "6,8,  12,10,  20,24,  36,30\n",
        "width height\r\n6 8\r\n12\t10\r\n20 24\r\n36.0 3.0e+01\r\n",
        "6x8, 12x10, 20x24, 36x30",
        "[[(20, 24), (36, 30)], [(6, 8), (12, 10)]]",
        "anchors:\n  - [6,8, 12,10]  # P3/8\n  - [20,24, 36,30]  # P4/16\n",
        "anchors = 6,8, 12,10, 20,24, 36,30",
    ],
)
def test_every_spelling_gives_the_coarsest_head_the_largest(cfg, text):
    Path("anchors.txt").write_text(text)
    Path("names.txt").write_text("bolt\nnut\n")
    model = without_cfg(Path("anchors.txt"), names=Path("names.txt"))
    assert anchors_of(model) == [LARGE, SMALL]
    assert model.classes == ("bolt", "nut")
    assert not model.warnings
    assert [model.graph.shapes[name].width for name in model.graph.outputs] == [4, 8]


@pytest.mark.parametrize("masks", ["1,2/0,1", "[[1, 2], [0, 1]]"])
def test_masks_may_overlap(cfg, masks):
    assert anchors_of(without_cfg("6,8,12,10,20,24", masks)) == [(SMALL[1], LARGE[0]), SMALL]


def test_anchors_override_a_cfg_and_keep_the_rest_of_it(cfg):
    model = read(cfg, anchors=GivenAnchors("40,40,30,30,20,20,10,10", None))
    assert model.heads == (
        Head(((20, 20), (10, 10)), 1.1, ExpCoding, (MERGED,)),
        Head(((40, 40), (30, 30)), 1, ExpCoding, (MERGED,)),
    )


def test_masks_alone_choose_among_a_cfgs_anchors(cfg):
    assert anchors_of(read(cfg, anchors=GivenAnchors(None, "0,1/2,3"))) == [SMALL, LARGE]


def test_anchors_that_would_change_a_cfgs_class_count_are_refused(cfg):
    with pytest.raises(UserError, match="do not fit"):  # they would mean 9 classes
        read(cfg, anchors=GivenAnchors("10,10,20,20", None))


@pytest.mark.parametrize(
    ("anchors", "masks", "message"),
    [
        ("6,8,12", None, "has 3 numbers"),
        ("6,8,12,-1", None, "'-1' is not"),
        (".1,.1,.2,.2,.3,.3,.9,.8", None, "fractions"),
        ("1.5,2,3,2.5,2.5,3,3.75,3.5", None, "grid cells"),
        ("1,2,3,2,2,3,4,4", None, "grid cells.*force=yes"),
        ("6,8,12,10,20,24", None, "cannot share equally. Add masks="),
        ("6,8,12,10,20,24", "0,1,2/0,1,2", "14 channels at stride 8.*do not fit"),
        ("6,8,12,10,20,24", "0,1", "do not fit"),
        ("6,8,12,10", "2,3/0,1", "among the 2 anchors"),
    ],
)
def test_what_cannot_be_right_is_refused(cfg, anchors, masks, message):
    with pytest.raises(UserError, match=message):
        without_cfg(anchors, masks)
