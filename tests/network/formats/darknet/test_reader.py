import codecs
import re
import struct

import cv2
import numpy as np
import pytest

from support.models import (
    conv,
    everything,
    head,
    net,
    pictures,
    pool,
    read,
    route,
    seeded_weights,
    shortcut,
    write_model,
)
from yolo2dpu import UserError
from yolo2dpu.calibration.diagnostics import sum_moments
from yolo2dpu.common.files import read_names
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.cost import total_operations
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.darknet.official import COCO_NAMES
from yolo2dpu.network.formats.darknet.reader import read_darknet
from yolo2dpu.network.formats.darknet.writer import write_darknet
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_architecture, read_model
from yolo2dpu.network.model import keep_classes
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import runner

HALF = "[route]\nlayers={}\ngroups=2\ngroup_id=1\n"
HALVES_ONE_BY_ONE = net(conv(8, 3), pool(2, 1), HALF.format(1), HALF.format(0), route(-2, -1), head())


def assert_matches_opencv(cfg, model, tolerance=2e-3):
    images = pictures(1, model.graph.input.shape)
    # OpenCV has no [dropout], but a route to the layer before is the same at inference.
    text = re.sub(r"\[dropout\][^\[]*", "[route]\nlayers=-1\n", cfg.read_text())
    peer = cv2.dnn.readNetFromDarknet(
        np.frombuffer(text.encode(), np.uint8), np.fromfile(cfg.with_suffix(".weights"), np.uint8)
    )
    peer.enableWinograd(False)
    peer.setInput(images.transpose(0, 3, 1, 2) / np.float32(255))
    logits = [f"conv_{int(name.split('_')[1]) - 1}" for name in peer.getLayerNames() if name.startswith("yolo")]
    for ours, theirs in zip(runner(model.graph)(images), peer.forward(logits), strict=True):
        np.testing.assert_allclose(ours, theirs.transpose(0, 2, 3, 1), atol=tolerance * np.abs(ours).max())


@pytest.mark.parametrize(
    "cfg",
    [
        everything(),
        everything(width=48, height=24, channels=1),
        net(conv(4, 5, 2), pool(3, 2), pool(2, 1), pool(13, 1), conv(4, 1, 2), conv(8, 3, groups=4), head()),
        net(conv(4, 3), conv(4, 3), shortcut(-2, "leaky"), head()),
        net(conv(4, 3), conv(7, 3), shortcut(-2), conv(3), shortcut(-2), head()),
        net(conv(8, 3, 1, "mish"), HALF.format(-1), conv(4, 3, 1, "swish"), route(-1, 0), head()),
        HALVES_ONE_BY_ONE,
    ],
    ids=["everything", "grey and oblong", "odd windows", "leaky add", "unequal shortcuts", "split", "two splits"],
)
def test_outputs_match_opencv_and_fit_the_dpu(tmp_path, cfg):
    model = read(write_model(tmp_path, cfg))
    assert_matches_opencv(tmp_path / "model.cfg", model)
    assert find_problems(with_piecewise_activations(model).graph, Dpu()) == []


def test_a_split_of_several_layers_takes_its_half_of_each(tmp_path):
    """OpenCV cannot read that, so it is held against the same spelled out, which OpenCV checks above."""
    cfgs = net(conv(8, 3), pool(2, 1), HALF.format("-1,0"), head()), HALVES_ONE_BY_ONE
    heads = [runner(read(write_model(tmp_path, cfg)).graph)(pictures(1, (32, 32, 3)))[0] for cfg in cfgs]
    np.testing.assert_allclose(*heads, atol=1e-5)


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest-1.1-xl", "mobilenetv2-yolov3-nano-coco"])
def test_real_models_match_opencv(data, name):
    (weights,) = (data / "models" / name).glob("*.weights")
    # OpenCV's batch-norm epsilon is 1e-6 and Darknet's 1e-5, which shows in the narrow depthwise models.
    assert_matches_opencv(
        weights.with_suffix(".cfg"), read(weights.with_suffix(".cfg")), 2e-3 if "tiny" in name else 5e-2
    )


def test_rewrites_change_no_output_and_say_what_they_did(tmp_path):
    cfg = write_model(tmp_path, everything())
    raw, rewritten = read_darknet(read_architecture(cfg), cfg.with_suffix(".weights")), read(cfg)
    assert len(find_problems(raw.graph, Dpu())) == 2
    assert all(word in " ".join(rewritten.notes) for word in ("grouped", "max pool", "leaky ReLU"))
    images = pictures(2, raw.graph.input.shape)
    for before, after in zip(runner(raw.graph)(images), runner(rewritten.graph)(images), strict=True):
        np.testing.assert_allclose(before, after, atol=1e-5)


@pytest.mark.parametrize(("name", "report"), [("yolov3", "yolo"), ("yolov3-tiny", "tiny_yolo")])
def test_official_architectures_are_darknets_and_their_work_is_dnncs(data, name, report):
    ours, theirs = read_architecture(name), read_architecture(data / f"models/{name}/{name}.cfg")

    def outline(plan):
        return [
            (layer.name, layer.inputs, layer.activation, plan.graph.shapes[layer.name]) for layer in plan.graph.layers
        ]

    assert outline(ours) == outline(theirs) and ours.heads == theirs.heads
    assert [(item.shape, item.normalized) for item in ours.stored] == [
        (item.shape, item.normalized) for item in theirs.stored
    ]
    info = (data / f"tutorial/{report}_kernel.info").read_text()
    assert f"{total_operations(ours.graph) / 1e6:.2f}MOPS" in info
    assert all(f"{output.replace('/', '_')}(0)" in info for output in ours.graph.outputs)
    assert read_names(data / "models/yolov3-tiny/coco.names") == COCO_NAMES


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


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: seeded_weights(everything(classes=7)), "would fit 7 classes.*filters=24"),
        (lambda data: data[:5001], "truncated"),
        (lambda data: data + bytes(12), "larger model"),
        (lambda _: b"\n<!DOCTYPE html><html>", "HTML page"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda _: b"", "empty"),
        (lambda data: data[:400] + struct.pack("<f", np.nan) + data[404:], "NaN .* conv2d_1/"),
    ],
)
def test_bad_weights_each_get_their_own_message(tmp_path, damage, message):
    cfg = write_model(tmp_path, everything())
    cfg.with_suffix(".weights").write_bytes(damage(seeded_weights(everything())))
    with pytest.raises(UserError, match=rf"model\.weights.*{message}"):
        read(cfg)


def test_real_mistakes(data):
    folder = data / "models"
    with pytest.raises(UserError, match=r"line \d+: \[avgpool\].*scale_channels"):
        read(folder / "yoloface-500k-v2/yoloface-500k-v2.cfg")


def test_the_official_tiny_gets_the_masks_that_it_was_trained_for(data):
    folder = data / "models/yolov3-tiny"
    weights, cfg = identify(folder / "yolov3-tiny.weights"), folder / "yolov3-tiny-mask012.cfg"
    mended = read_model(weights, cfg)
    assert mended.heads[1].anchors == ((23, 27), (37, 58), (81, 82)) and "mask = 1,2,3" in " ".join(mended.notes)
    assert read_model(weights, cfg, anchors=GivenAnchors(None, "3,4,5/0,1,2")).heads[1].anchors[0] == (10, 14)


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
    cfg, names = write_model(tmp_path, everything()), tmp_path / "model.names"
    names.write_bytes("cat\ncafé au lait\n".encode())
    clean = read(cfg, names=names).describe()
    cfg.write_bytes(save(everything()))
    names.write_bytes(save("cat\ncafé au lait\n"))
    assert read(cfg, names=names).describe() == clean
    assert clean["classes"] == ["cat", "café au lait"]
    names.write_text("cat\n")
    with pytest.raises(UserError, match=r"model\.names has 1 names.*classes=2"):
        read(cfg, names=names)


@pytest.mark.parametrize("comment", ["Größe".encode("cp1252"), "网络".encode("gbk"), "表".encode("shift_jis")])
def test_comments_may_be_in_any_code_page(tmp_path, comment):
    cfg = write_model(tmp_path, everything())
    clean = read(cfg).describe()
    cfg.write_bytes(b"#" + comment + b"\n" + everything().encode().replace(b"\n", b" ;" + comment + b"\r\n"))
    assert read(cfg).describe() == clean


def test_every_obstacle_is_listed_once(tmp_path):
    layers = conv(4, activation="tanh") * 3, conv(4) + "dilation=2\n", "[sam]\n", head(extra="new_coords=1\n")
    with pytest.raises(UserError, match=r"(?s)4 obstacles.*\[sam\].*line 12.*tanh.*2 more.*dilation=2.*new_coords"):
        read(write_model(tmp_path, net(*layers)))


def test_cbn_is_a_batch_norm(tmp_path):
    cfg = write_model(tmp_path, net(conv(4, 3), head()))
    expected = read(cfg).graph.convs[0].weights
    cfg.write_text(cfg.read_text().replace("batch_normalize=1", "cbn=1"))
    assert np.array_equal(read(cfg).graph.convs[0].weights, expected)


def test_a_slightly_negative_variance_is_zero_and_any_other_is_named(tmp_path):
    cfg = write_model(tmp_path, net(conv(4, 3), head()))
    sound = cfg.with_suffix(".weights").read_bytes()

    def with_variance(value):  # after the header, and four each of beta, gamma and mean
        cfg.with_suffix(".weights").write_bytes(sound[:68] + struct.pack("<f", value) + sound[72:])
        return read(cfg)

    mended = with_variance(-1e-5)
    assert np.array_equal(mended.graph.convs[0].weights, with_variance(0).graph.convs[0].weights)
    assert "negative variance" in mended.notes[0]
    with pytest.raises(UserError, match=r"model\.weights: .*conv2d_1.* negative variance, -2"):
        with_variance(-2)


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
def test_the_cfg_tells_how_pictures_are_fitted_and_so_does_a_written_one(tmp_path, in_net, in_yolo, resize):
    model = read(write_model(tmp_path, net(in_net, conv(4, 3), head(extra=in_yolo))))
    assert model.resize == resize
    (tmp_path / "again.cfg").write_text(write_darknet(model, {})[0])
    assert read_architecture(tmp_path / "again.cfg").resize == model.preprocessor.resize


def test_the_old_header_gives_the_same_weights(tmp_path):
    new, old = (read(write_model(tmp_path, everything(), old_header=old)) for old in (False, True))
    assert all(np.array_equal(a.weights, b.weights) for a, b in zip(new.graph.convs, old.graph.convs, strict=True))


def test_a_written_model_runs_in_opencv_as_it_does_here(tmp_path):
    model = read(write_model(tmp_path, everything()))
    cfg, weights = write_darknet(model, sum_moments(model.graph, pictures(4, (32, 32, 3))))
    (tmp_path / "again.cfg").write_text(cfg)
    (tmp_path / "again.weights").write_bytes(weights)
    assert_matches_opencv(tmp_path / "again.cfg", model)
    assert read(tmp_path / "again.cfg").heads == model.heads


def test_trimming_classes_keeps_their_logits(tmp_path):
    model = read(write_model(tmp_path, net(conv(4, 3), route(-1), head(classes=4))))
    trimmed, images = keep_classes(model, ["class_3", "class_1"]), pictures(1, (32, 32, 3))
    (whole,), (cut,) = runner(model.graph)(images), runner(trimmed.graph)(images)
    np.testing.assert_allclose(cut.reshape(-1, 7), whole.reshape(-1, 9)[:, [0, 1, 2, 3, 4, 8, 6]], atol=1e-6)
    with pytest.raises(UserError, match="no class 'clas_1'"):
        keep_classes(model, ["clas_1"])
