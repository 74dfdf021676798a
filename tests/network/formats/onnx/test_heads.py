"""Exports, against their own projects' boxes and against ONNX Runtime."""

import json
import lzma
import pickle
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from support import exports
from support.exports import HEIGHT, WIDTH, Export
from support.models import pictures
from yolo2dpu import UserError
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.model import keep_classes
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.network.runner import runner

IMAGE = pictures(1, (HEIGHT, WIDTH, 3))
COCO_ANCHORS = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"


def read(path, anchors=None, **options):
    return read_model(identify(Path(path)), anchors=anchors and GivenAnchors(anchors, None), **options)


def runtime(path, fed):
    return onnxruntime.InferenceSession(str(path)).run(None, {"images": fed.transpose(0, 3, 1, 2).astype("f")})


def every_box(model, images=IMAGE):
    heads = [head[0] for head in runner(model.graph)(images)]
    return Decoder(model.description, 0.2).unsuppressed(heads, [1] * len(heads))


def assert_the_peers_boxes(model, picture, expected, pixels=0.1, score=0.002):
    heads = [head[0] for head in runner(model.graph)(model.preprocessor.preprocess(picture)[None])]
    size = picture.shape[1::-1]
    # A few peers keep one class for a box, or suppress after clipping, so ours may be more.
    found = Decoder(model.description, 0.24, nms=1).decode(heads, [1] * len(heads), size)
    for box in expected:
        apart = np.abs(
            found.corners.clip(0, np.subtract(size * 2, 1)) - np.clip(box["xyxy"], 0, np.subtract(size * 2, 1))
        )
        same = (apart.max(axis=1) < pixels) & (np.abs(found.scores - box["score"]) < score)
        assert (same & (found.class_indices == box["cls"])).any(), box
    assert expected and found.scores[0] == pytest.approx(max(box["score"] for box in expected), abs=score)


@pytest.mark.parametrize(
    "name",
    [
        "darknet-yolov7-tiny-seeded/yolov7-tiny-narrow.weights",
        "erik-yolov3-tiny-seeded/dynamo.onnx",
        "erik-yolov3-tiny-seeded/opset11.onnx",
        "paddle-yolov3-mobilenet-seeded/default.onnx",
        "ultralytics-yolov3-tiny-leaky-seeded/default.onnx",
        "ultralytics-yolov3-tiny-silu-seeded/default.onnx",
        "ultralytics-yolov3-tinyu-leaky-seeded/default.onnx",
        "ultralytics-yolov8-leaky-seeded/nms-no-simplify.onnx",
        *(f"yolov5-leaky-seeded/{name}.onnx" for name in ("default", "dynamic", "simplify-opset12")),
        *(f"yolov7-tiny-seeded/{name}.onnx" for name in ("default", "grid", "grid-dynamo", "grid-end2end-simplify")),
    ],
)
def test_real_exports_give_their_projects_boxes(data, name):
    path = data / "exports" / name
    picture = np.load(path.with_name("expected.npz"))["image"][..., ::-1]
    options = {"cfg": path.with_suffix(".cfg")} if path.suffix == ".weights" else {"size": picture.shape[1::-1]}
    model = read(path, COCO_ANCHORS if name == "yolov7-tiny-seeded/default.onnx" else None, **options)
    assert_the_peers_boxes(model, picture, json.loads(path.with_name("expected.json").read_text())["boxes"])
    assert find_problems(with_piecewise_activations(model).graph, Dpu()) == []
    assert name.startswith(("darknet", "erik", "yolov7")) or model.classes == ("cat", "dog", "traffic light")


@pytest.mark.parametrize("name", ["yolov5n", "yolov8n"])
def test_the_stock_models_on_the_dog(data, name):
    folder = data / f"exports/{name}-coco"
    (file,) = folder.glob("*.onnx*")
    Path("model.onnx").write_bytes(lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes())
    expected = json.loads((folder / "expected.json").read_text())["boxes"]
    assert_the_peers_boxes(read("model.onnx"), cv2.imread(str(data / "dog.jpg")), expected)


def test_yolov4_tiny_on_the_dog(data):
    folder = data / "models/yolov4-tiny"
    model = read(folder / "yolov4-tiny.weights", cfg=folder / "yolov4-tiny.cfg")
    expected = json.loads((folder / "expected.json").read_text())["boxes_opencv"]
    assert_the_peers_boxes(model, cv2.imread(str(data / "dog.jpg")), expected, pixels=0.5, score=0.005)
    assert not any("split" in name for name in model.graph.shapes)


def assert_same_boxes(model, rows, has_objectness=True):
    scores = rows[:, 5:] * rows[:, 4:5] if has_objectness else rows[:, 4:]
    chosen, classes = np.nonzero(scores >= 0.2)
    order, ours = np.argsort(-scores[chosen, classes]), every_box(model)
    corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])[chosen[order]]
    np.testing.assert_allclose(ours.corners, corners, atol=0.02)
    assert len(order) > 10 and ours.class_indices.tolist() == classes[order].tolist()


def test_anchors_are_read_off_the_decoding_or_asked_for():
    model = read(exports.yolov5("a.onnx", names="['cat', 'dog', 'owl']"))
    assert [list(head.anchors) for head in model.heads] == [exports.ANCHORS[16], exports.ANCHORS[8]]
    assert (model.classes, model.padding) == (("cat", "dog", "owl"), 114)
    assert_same_boxes(model, rows := runtime("a.onnx", IMAGE / 255)[0][0])
    with pytest.raises(UserError, match=r"raw\.onnx gives raw heads.*anchors="):
        read(exports.yolov5("raw.onnx", decodes=False))
    assert_same_boxes(read("raw.onnx", "5.5,7,12,9.25,20,31,40,22"), rows)


def test_a_decoding_that_is_not_ours_is_refused():
    with pytest.raises(UserError, match="does not reproduce"):
        read(exports.yolov5("a.onnx", power=2.1))


@pytest.mark.parametrize("decodes", [False, True])
def test_yolox_takes_bgr_bytes_in_a_corner(decodes):
    model = read(exports.yolox("a.onnx", decodes))
    assert_same_boxes(model, runtime(exports.yolox("b.onnx", True), IMAGE[..., ::-1])[0][0])
    fitted = model.preprocessor.preprocess(np.zeros((10, 10, 3), np.uint8))
    assert not fitted[:, :HEIGHT].any() and (fitted[:, HEIGHT:] == 114).all()
    assert model.graph.convs[0].size == (6, 6) and not any("split" in name for name in model.graph.shapes)


def test_an_early_yolox_is_known_by_the_size_of_its_first_weights():
    assert str(read(exports.yolox("a.onnx", gain=1)).trained_on).startswith("RGB in 0..1, less a mean of 0.485")


def test_distances_and_fewer_classes():
    model, rows = read(exports.yolov8("a.onnx")), runtime("a.onnx", IMAGE / 255)[0][0].T
    assert_same_boxes(model, rows, has_objectness=False)
    assert_same_boxes(keep_classes(model, ["owl", "cat"]), rows[:, [0, 1, 2, 3, 6, 4]], has_objectness=False)


def test_settings_say_how_it_was_fed():
    pixels = {"channel_order": "bgr", "input_range": 255, "mean": (104, 117, 123), "std": (58, 57, 56)}
    model = read(exports.yolov5("a.onnx"), pixels=pixels)
    assert_same_boxes(model, runtime("a.onnx", (IMAGE[..., ::-1] - np.array(pixels["mean"])) / pixels["std"])[0][0])


def per_channel(*values):
    return np.reshape(values, (1, 3, 1, 1)) * 1.0


def swapped(net, x):
    return net("Concat", *net("Split", x, axis=1, outputs=3)[::-1], axis=1)


RGB, BGR = IMAGE, IMAGE[..., ::-1]
PREPARATIONS = {
    "normalized": (lambda net, x: net("Div", net("Sub", x, 0.45), 0.225), RGB / 255),
    "a mean in bytes": (lambda net, x: net("Sub", x, per_channel(115, 115, 115)), RGB),
    "caffe": (lambda net, x: net("Sub", x, per_channel(104, 117, 123)), BGR),
    "swapped for caffe": (lambda net, x: net("Sub", swapped(net, x), per_channel(104, 117, 123)), RGB),
    "swapped and scaled": (lambda net, x: net("Div", swapped(net, x), 255.0), BGR),
    "gathered": (lambda net, x: net("Gather", net("Div", x, per_channel(50, 60, 70)), [2, 1, 0], axis=1), BGR),
    "flipped": (lambda net, x: net("Slice", x, [-1], [-(1 << 40)], [1], [-1]), BGR / 255),
    "on one branch": (lambda net, x: net("Add", net.conv(net("Mul", x, 0.5), 3), net.conv(x, 3)), RGB / 255),
}


@pytest.mark.parametrize("family", ["yolov3", None])
@pytest.mark.parametrize("kind", PREPARATIONS)
def test_a_graphs_own_preprocessing_is_kept_and_tells_what_it_takes(kind, family):
    net, (prepare, fed) = Export(), PREPARATIONS[kind]
    net.save("a.onnx", net.conv(net("Relu", net.conv(prepare(net, "images"), 8, 3, 2)), 6))
    Path("a.cfg").write_text(
        f"[net]\nwidth={WIDTH}\nheight={HEIGHT}\nchannels=3\n[convolutional]\nfilters=6\nsize=1\nstride=2\n"
        "activation=linear\n[yolo]\nmask=0\nanchors=30,40\nclasses=1\nnum=1\n"
    )
    model = read("a.onnx", "30,40", family=family) if family else read("a.onnx", cfg=Path("a.cfg"))
    expected = runtime("a.onnx", fed)[0].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[0], expected, atol=1e-4 * np.abs(expected).max())
    assert not any("split" in name for name in model.graph.shapes)


def test_an_input_of_bytes_takes_bytes():
    net = Export()
    net.save("a.onnx", net.conv(net("Cast", "images", to=1), 6, 3, 2), taking=onnx.TensorProto.UINT8)
    assert str(read("a.onnx", "30,40", family="yolov3").trained_on) == "RGB in 0..255"


def raw_distances(box, classes, sigmoid=False, **metadata):
    """Each class convolution comes before its box's. Also gives the tensors, box first."""
    net, outputs, named = Export(), [], []
    for x in net.body().values():
        scores, edges = net.conv(x, classes, gain=0.5), net.conv(x, box, gain=0.2, offset=2)
        outputs += [net("Sigmoid", scores) if sigmoid else scores, edges]
        named += [edges, scores]
    return net.save("a.onnx", *outputs, **metadata), named


@pytest.mark.parametrize(
    ("box", "classes", "signs"),
    [(64, 20, {}), (24, 3, {}), (24, 64, {"sigmoid": True}), (64, 64, {"sigmoid": True}), (8, 4, {"names": "'abcd'"})],
)
def test_the_box_is_told_from_the_classes(box, classes, signs):
    model = read(raw_distances(box, classes, **signs)[0])
    scores, edges = (each.transpose(0, 2, 3, 1) for each in runtime("a.onnx", IMAGE / 255)[:2])
    assert len(model.classes) == classes == scores.shape[-1]
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[2], edges, atol=1e-3)


def test_with_no_sign_the_user_names_the_box_first():
    path, named = raw_distances(24, 8)
    with pytest.raises(UserError, match=r"nothing in it tells whether.*each box before its classes"):
        read(path)
    assert len(read(path, output_nodes=named).classes) == 8


def test_four_box_channels_are_the_distances_themselves():
    model, rows = read(raw_distances(4, 3, sigmoid=True)[0]), []
    outputs = [each[0].transpose(1, 2, 0) for each in runtime("a.onnx", IMAGE / 255)]
    for stride, scores, edges in zip((8, 16), outputs[::2], outputs[1::2], strict=True):
        centres = exports.cells(stride) + 0.5 + (edges[..., 2:] - edges[..., :2]) / 2
        rows.append(np.dstack([centres * stride, (edges[..., :2] + edges[..., 2:]) * stride, scores]).reshape(-1, 7))
    assert_same_boxes(model, np.vstack(rows), has_objectness=False)


SPELLINGS = {
    "hardswish": lambda net, x: net("Div", net("Mul", x, net("Clip", net("Add", x, 3.0), 0.0, 6.0)), 6.0),
    "hardswish ": lambda net, x: net("Mul", net("HardSigmoid", x, alpha=1 / 6), x),
    "mish": lambda net, x: net("Mul", x, net("Tanh", net("Log", net("Add", net("Exp", x), 1.0)))),
    "leaky": lambda net, x: net("Max", x, net("Mul", x, 0.1)),
    "relu6": lambda net, x: net("Clip", x, 0.0, 6.0),
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_activations_in_any_spelling_and_other_layers(kind):
    net = Export()
    x = net.conv(net("Div", net("Sub", "images", 120.0), 60.0), 12, 3, 2, groups=3)
    x = SPELLINGS[kind](net, net("BatchNormalization", x, *net.random.uniform(0.5, 2, (4, 12))))
    x = net("MaxPool", net("Slice", x, [2], [9], [1], channels=7), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net("MaxPool", net("Pad", x, [0, 0, 0, 0, 0, 0, 1, 1]), kernel_shape=[2, 2])
    net.save("a.onnx", net("Add", net.conv(x, 6), net.random.normal(size=(6, 1, 1))))
    model = read("a.onnx", "30,40", family="yolov3")
    expected = runtime("a.onnx", IMAGE)[0].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(runner(model.graph)(IMAGE)[0], expected, atol=1e-3)
    assert [layer.activation.kind for layer in model.graph.layers if layer.activation] == [kind.strip()]


def attention(net, x):
    flat = net("Reshape", x, [1, 8, -1])
    weights = net("Softmax", net("MatMul", flat, net("Transpose", flat, perm=[0, 2, 1])))
    return net("Reshape", net("MatMul", weights, flat), [1, 8, HEIGHT, WIDTH])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (attention, "attention block.*YOLOv8"),
        (lambda net, x: net("Erf", net("GlobalAveragePool", x)), "2 obstacles"),
        (lambda net, x: net("Tanh", x), "follows an activation that is no"),
        (lambda net, x: net("Mul", x, net.conv(x, 8)), "is neither an activation"),
        (lambda net, x: net("Resize", x, "", [1.0, 1, 2, 2], mode="linear"), "nearest-neighbour"),
        (lambda net, x: net("Add", x, net("ConstantOfShape", [1 << 20, 1 << 20])), "over the limit"),
    ],
)
def test_what_cannot_fit_is_named(layers, message):
    net = Export()
    net.save("a.onnx", net.conv(layers(net, net.conv("images", 8)), 6))
    with pytest.raises(UserError, match=rf"a\.onnx.*{message}"):
        read("a.onnx")


def test_paddle_needs_its_config(data):
    with pytest.raises(UserError, match=r"infer_cfg\.yml"):
        read(shutil.copy(data / "exports/paddle-yolov3-mobilenet-seeded/default.onnx", "paddle.onnx"))


def test_files_that_are_cut_or_incomplete():
    Path("cut.onnx").write_bytes(Path(exports.yolov8("a.onnx")).read_bytes()[:5000])
    onnx.save(onnx.load("a.onnx"), "apart.onnx", save_as_external_data=True, location="weights.bin")
    assert (
        identify(Path("apart.onnx")).parts() == [Path("apart.onnx"), Path("weights.bin")] and read("apart.onnx").heads
    )
    Path("weights.bin").unlink()
    exports.yolov5("masks.onnx", task="segment")
    for name, message in ("cut", "cut short"), ("apart", "weights.bin"), ("masks", "segment"):
        with pytest.raises(UserError, match=message):
            read(f"{name}.onnx")


class Explosive:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("sign", "command"),
    [
        ("ultralytics.nn.tasks", "yolo export model='my best.pt' format=onnx"),
        ("models.yolo", "export.py --weights 'my best.pt' --include onnx"),
        ("models.yolo IDetect", "--grid"),
    ],
)
def test_a_checkpoint_gets_its_export_command_and_is_never_loaded(sign, command):
    with zipfile.ZipFile("my best.pt", "w") as archive:
        archive.writestr("best/data.pkl", pickle.dumps([sign, Explosive()]))
    with pytest.raises(UserError, match=command) as refusal:
        read("my best.pt")
    assert str(refusal.value).count("\nIn ") == 1 and not Path("unpickled").exists()
