"""The text of a cfg, and of the names beside it."""

import codecs

import pytest

from support.models import (
    conv,
    everything,
    head,
    net,
    read,
    write_model,
)
from yolo2dpu import UserError


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dropout]", "[avgpool]", r"line 45: \[avgpool\] is not a supported layer"),
        ("stride=2", "strde=2", r"line 9: .*unknown key strde.*Did you mean stride"),
        ("stride=2", "stride=2\ndilation=2", r"line 10: .*dilation=2 is not supported"),
        ("stride=2", "stride=2\nstride=1", r"line 10: stride= differs from line 9"),
        ("activation=relu", "activation=tanh", "activation=tanh is not supported"),
        ("classes=2", "classes=3", r"needs filters=16 .* which has 14"),
        ("mask=2,3", "mask=2,4", "among the 4 anchors"),
        ("from=-4", "from=-40", "names layer -40"),
        ("layers=-1,7", "layers=-1,0", r"line \d+: .*cannot take inputs"),
        pytest.param("[net]", "[net]\n" + "#" * 2**20, "size in bytes.* over the limit", id="large"),
        ("filters=30", "filters=30\0", "not UTF-8"),
        ("width=32", "width=36", "stride of 8 does not divide the size 36x32. Use size=32x32"),
        ("width=32", "width=800000", "over the limit"),
        ("filters=30", "filters=1000000", "over the limit"),
        ("filters=30", "filters=3O", "filters=3O is not a number"),
        ("[net]", "", "neither a .section. nor"),
    ],
)
def test_a_bad_cfg_is_refused_by_name_and_line(tmp_path, old, new, message):
    cfg = write_model(tmp_path, everything())
    cfg.write_text(everything().replace(old, new, 1))
    with pytest.raises(UserError, match=rf"model\.cfg.*{message}"):
        read(cfg)


def test_a_real_cfg_with_unsupported_layers_names_them_all(data):
    with pytest.raises(UserError, match=r"line \d+: \[avgpool\].*scale_channels"):
        read(data / "models/yoloface-500k-v2/yoloface-500k-v2.cfg")


def test_every_obstacle_is_listed_once(tmp_path):
    layers = conv(4, activation="tanh") * 3, conv(4) + "dilation=2\n", "[sam]\n", head(extra="new_coords=1\n")
    with pytest.raises(UserError, match=r"(?s)4 obstacles.*\[sam\].*line 12.*tanh.*2 more.*dilation=2.*new_coords"):
        read(write_model(tmp_path, net(*layers)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: ("# made by hand\n\n" + text.replace("=", " = ").replace("\n", " \t # note\n\n")).encode(),
    ],
)
def test_text_reads_the_same_however_it_was_saved(tmp_path, save):
    cfg = write_model(tmp_path, everything())
    names = tmp_path / "model.names"
    names.write_bytes("cat\ncafé au lait\n".encode())
    clean = read(cfg, names=names).describe()
    cfg.write_bytes(save(everything()))
    names.write_bytes(save("cat\ncafé au lait\n"))
    assert read(cfg, names=names).describe() == clean
    assert clean["classes"] == ["cat", "café au lait"]


def test_too_few_names_are_refused(tmp_path):
    cfg = write_model(tmp_path, everything())
    names = tmp_path / "model.names"
    names.write_text("cat\n")
    with pytest.raises(UserError, match=r"model\.names has 1 names.*classes=2"):
        read(cfg, names=names)


@pytest.mark.parametrize("comment", ["Größe".encode("cp1252"), "网络".encode("gbk"), "表".encode("shift_jis")])
def test_comments_may_be_in_any_code_page(tmp_path, comment):
    cfg = write_model(tmp_path, everything())
    clean = read(cfg).describe()
    cfg.write_bytes(b"#" + comment + b"\n" + everything().encode().replace(b"\n", b" ;" + comment + b"\r\n"))
    assert read(cfg).describe() == clean


@pytest.mark.parametrize(
    ("in_net", "in_yolo", "resize"),
    [
        ("", "", None),
        ("letter_box=0\n", "", "stretch"),
        ("mosaic=1\n", "", "stretch"),
        ("", "iou_loss=ciou\n", "stretch"),
        ("letter_box=1\n", "scale_x_y=1.05\n", "letterbox"),
    ],
)
def test_a_cfg_tells_how_pictures_are_resized(tmp_path, in_net, in_yolo, resize):
    assert read(write_model(tmp_path, net(in_net, conv(4, 3), head(extra=in_yolo)))).resize == resize
