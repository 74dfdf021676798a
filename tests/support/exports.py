"""Small ONNX files in the shapes that the families' exporters give, with seeded weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 64
HEIGHT = 32
CLASSES = 3
ANCHORS = {8: [(5.5, 7), (12, 9.25)], 16: [(20, 31), (40, 22)]}


class Export:
    """Builds an ONNX graph on the input `images`. Calling it adds a node, whose inputs are names or constants."""

    def __init__(self, opset=13):
        self.nodes = []
        self.constants = []
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.channels = {"images": 3}  # by the tensor's name

    def __call__(self, op, *inputs, outputs=1, channels=None, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        self.channels |= dict.fromkeys(results, channels or self.channels.get(names[0]))
        return results[0] if outputs == 1 else results

    def _constant(self, value):
        value = np.asarray(value)
        value = value.astype("f") if value.dtype.kind == "f" else value
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def conv(self, source, filters, size=1, stride=1, groups=1, gain=1.6, offset=0):
        """Add a centred convolution with random weights, and a bias around `offset`."""
        shape = filters, self.channels[source] // groups, size, size
        weights = self.random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        window = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": groups}
        return self("Conv", source, weights, self.random.normal(offset, 0.3, filters), channels=filters, **window)

    def silu(self, x):
        return self("Mul", x, self("Sigmoid", x))

    def join(self, *sources):
        """Add a concat of channels."""
        return self("Concat", *sources, axis=1, channels=sum(map(self.channels.get, sources)))

    def body(self, gain=1.6, image="images"):
        """Add a Focus, a split, a shortcut, a depthwise layer and a wide pool. Returns two tensors by their strides."""
        quarters = [
            self("Slice", self("Slice", image, [row], [1 << 40], [2], [2]), [column], [1 << 40], [3], [2])
            for column in range(2)
            for row in range(2)
        ]
        x = self.silu(self.conv(self.silu(self.conv(self.join(*quarters), 8, 3, gain=gain)), 16, 3, 2))
        first, second = self("Split", self.silu(self.conv(x, 28, 3, 2)), axis=1, outputs=2, channels=14)
        fine = self.join(first, second, self("Add", second, self.silu(self.conv(second, 14, 3))))
        x = self.silu(self.conv(self.silu(self.conv(fine, 42, 3, 2, groups=42)), 20))
        coarse = self.join(x, self("MaxPool", x, kernel_shape=[9, 9], pads=[4] * 4))
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return {8: self.join(fine, self("Resize", x, "", [1.0, 1, 2, 2], **rule)), 16: coarse}

    def save(self, path, *outputs, taking=TensorProto.FLOAT, **metadata):
        """Write the graph with those outputs and that metadata, and return `path`. `taking` is the input's type."""
        image = helper.make_tensor_value_info("images", taking, [1, 3, HEIGHT, WIDTH])
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", [image], ends, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)
        helper.set_model_props(model, metadata)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def cells(stride):
    """The column and row of each cell of a grid, as [rows, columns, 2]."""
    return np.stack(np.meshgrid(np.arange(WIDTH // stride), np.arange(HEIGHT // stride)), -1).astype("f")


def yolov5(path, decodes=True, power=2.0, **metadata):
    """Write a model with two anchors a head, raw or decoded. A `power` other than 2 is a decoding that no YOLO has."""
    net = Export()
    rows = yolov5_heads(net, decodes, power)
    return net.save(path, *([net("Concat", *rows, axis=1)] if decodes else rows), **metadata)


def yolov5_heads(net, decodes=True, power=2.0):
    """Add a body and heads with anchors. Returns each head, if it `decodes`, as [1, boxes, 5 + classes]."""
    rows = []
    for stride, x in net.body().items():
        x = net("Reshape", net.conv(x, 2 * (5 + CLASSES), gain=0.5), [1, 2, 5 + CLASSES, *cells(stride).shape[:2]])
        x = net("Transpose", x, perm=[0, 1, 3, 4, 2])
        if decodes:
            centre, size, scores = net("Split", net("Sigmoid", x), [2, 2, 1 + CLASSES], axis=4, outputs=3)
            centre = net("Mul", net("Add", net("Mul", centre, 2.0), cells(stride) - 0.5), float(stride))
            size = net("Mul", net("Pow", net("Mul", size, 2.0), power), np.reshape(ANCHORS[stride], (2, 1, 1, 2)) * 1.0)
            x = net("Reshape", net("Concat", centre, size, scores, axis=4), [1, -1, 5 + CLASSES])
        rows.append(x)
    return rows


def yolox(path, decodes=False, gain=0.01):
    """Write a model with box, objectness and class convolutions. `gain` scales its first weights."""
    net = Export()
    rows = []
    for stride, x in net.body(gain).items():
        class_features = net.silu(net.conv(x, 13, 3))
        box_features = net.silu(net.conv(x, 13, 3))
        classes = net("Sigmoid", net.conv(class_features, CLASSES, gain=0.5))
        box = net.conv(box_features, 4, gain=0.2)
        objectness = net("Sigmoid", net.conv(box_features, 1, gain=0.5))
        if decodes:
            centre, size = net("Split", box, axis=1, outputs=2, channels=2)
            centre = net("Add", centre, cells(stride).transpose(2, 0, 1))
            box = net("Mul", net.join(centre, net("Exp", size)), float(stride))
        rows.append(net("Reshape", net.join(box, objectness, classes), [1, 5 + CLASSES, -1]))
    return net.save(path, net("Transpose", net("Concat", *rows, axis=2), perm=[0, 2, 1]))


def yolov8(path):
    """Write a model with 6 bins for each edge, its decoding, and Ultralytics' metadata."""
    net = Export()
    columns = []
    for stride, x in net.body().items():
        bins = net.conv(net.silu(net.conv(x, 13, 3)), 4 * 6, gain=0.5)
        scores = net.conv(net.silu(net.conv(x, 13, 3)), CLASSES, gain=0.5)
        bins = net("Softmax", net("Transpose", net("Reshape", bins, [1, 4, 6, -1]), perm=[0, 2, 1, 3]), axis=1)
        distances = net("Reshape", net("Conv", bins, np.arange(6.0).reshape(1, 6, 1, 1)), [1, 4, -1])
        before, after = net("Split", distances, axis=1, outputs=2)
        centre = net("Add", net("Div", net("Sub", after, before), 2.0), cells(stride).reshape(-1, 2).T + 0.5)
        box = net("Mul", net("Concat", centre, net("Add", before, after), axis=1), float(stride))
        columns.append(net("Concat", box, net("Reshape", net("Sigmoid", scores), [1, CLASSES, -1]), axis=1))
    return net.save(path, net("Concat", *columns, axis=2), names="{0: 'cat', 1: 'dog', 2: 'owl'}", task="detect")


KEYPOINTS = 5
PROTOTYPES = 8
BEST_ROWS = 30


def ultralytics(
    path, task="detect", version=8, one_to_one=False, classes=CLASSES, keypoints=(KEYPOINTS, 3), **metadata
):
    """Write a model for detect, pose, segment or obb, as version 8 or 26 codes it, with its decoding and no attention.

    It gives [1, 4 + classes + extras, cells], or if it is `one_to_one` its best rows of box, score, class and extras.
    """
    net = Export()
    features = net.body()
    heads = last_convolutions(net, features, task, version, classes, keypoints)
    parts = [decoded(net, stride, *head, task, version, keypoints, one_to_one) for stride, head in heads.items()]
    output = net("Concat", *[net("Concat", *part, axis=1) for part in parts], axis=2)
    if one_to_one:
        output = best_rows(net, output, classes)
    return net.save(path, output, *([prototypes(net, features)] if task == "segment" else []), **metadata)


def last_convolutions(net, features, task="detect", version=8, classes=CLASSES, keypoints=(KEYPOINTS, 3)):
    """Add the branches of each head. Returns its box, classes and extras, which are None for detect, by its stride."""
    extra_channels = {"detect": 0, "pose": keypoints[0] * keypoints[1], "segment": PROTOTYPES, "obb": 1}[task]

    def branch(x, channels, offset=0):
        return net.conv(net.silu(net.conv(x, 13, 3)), channels, gain=0.5, offset=offset)

    return {
        stride: (
            branch(x, 4, offset=2) if version == 26 else branch(x, 4 * 6),
            branch(x, classes),
            branch(x, extra_channels) if extra_channels else None,
        )
        for stride, x in features.items()
    }


def prototypes(net, features):
    """Add the prototypes of masks, at a stride of 4 and after a SiLU."""
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    enlarged = net("Resize", net.silu(net.conv(features[8], 12)), "", [1.0, 1, 2, 2], **rule)
    return net.silu(net.conv(enlarged, PROTOTYPES))


def flat(net, x):
    """Add the reshaping of a tensor to [1, channels, cells]."""
    return net("Reshape", x, [1, net.channels[x], -1])


def distances(net, box):
    """Add the four distances of a box convolution, as [1, 4, cells]: the means over its bins, if it has any."""
    bins = net.channels[box] // 4
    if bins == 1:
        return flat(net, box)
    shares = net("Softmax", net("Transpose", net("Reshape", box, [1, 4, bins, -1]), perm=[0, 2, 1, 3]), axis=1)
    return net("Reshape", net("Conv", shares, np.arange(bins * 1.0).reshape(1, bins, 1, 1)), [1, 4, -1])


def decoded(net, stride, box, scores, extras, task="detect", version=8, keypoints=(KEYPOINTS, 3), corners=False):
    """Add one head's decoding. Returns its boxes, its scores and any extras, each as [1, channels, cells].

    Boxes are centres and sizes. Upright ones may be `corners` instead.
    """
    grid = cells(stride).reshape(-1, 2).T
    before, after = net("Split", distances(net, box), axis=1, outputs=2)
    shift = net("Div", net("Sub", after, before), 2.0)
    extras = extras and flat(net, extras)
    if task == "obb":
        extras = extras if version == 26 else net("Mul", net("Sub", net("Sigmoid", extras), 0.25), np.pi)
        turned = net("Mul", net("Gather", shift, [1, 0], axis=1), [[-1.0], [1.0]])
        shift = net("Add", net("Mul", shift, net("Cos", extras)), net("Mul", turned, net("Sin", extras)))
    if task == "pose":
        extras = decoded_keypoints(net, stride, extras, version, keypoints)
    if corners and task != "obb":
        halves = net("Sub", grid + 0.5, before), net("Add", after, grid + 0.5)
    else:
        halves = net("Add", shift, grid + 0.5), net("Add", before, after)
    boxes = net("Mul", net("Concat", *halves, axis=1), float(stride))
    return [boxes, flat(net, net("Sigmoid", scores)), *([extras] if extras else [])]


def decoded_keypoints(net, stride, logits, version=8, keypoints=(KEYPOINTS, 3)):
    """Add the decoding of keypoints, to [1, channels, cells]. Any `version` but 8 and 26 is no real YOLO's."""
    gain, offset = {8: (2.0, 0), 26: (1.0, 0.5)}.get(version, (2.0, 0.5))
    each = net("Reshape", logits, [1, *keypoints, -1])
    in_cells = net("Mul", net("Slice", each, [0], [2], [2]), gain)
    points = net("Mul", net("Add", in_cells, cells(stride).reshape(-1, 2).T + offset), float(stride))
    if keypoints[1] == 3:
        points = net("Concat", points, net("Sigmoid", net("Slice", each, [2], [3], [2])), axis=2)
    return net("Reshape", points, [1, keypoints[0] * keypoints[1], -1])


def best_rows(net, columns, classes=CLASSES):
    """Add a TopK of the pairs of cell and class in [1, 4 + classes + extras, cells], as a one-to-one head ends."""
    rows = net("Transpose", columns, perm=[0, 2, 1])
    pairs = net("Reshape", net("Slice", rows, [4], [4 + classes], [2]), [-1])
    scores, indices = net("TopK", pairs, [BEST_ROWS], outputs=2)
    chosen = net("Gather", rows, net("Div", indices, classes), axis=1)
    labels = net("Cast", net("Mod", indices, classes), to=TensorProto.FLOAT)
    middle = [net("Reshape", each, [1, -1, 1]) for each in (scores, labels)]
    boxes = net("Slice", chosen, [0], [4], [2])
    return net("Concat", boxes, *middle, net("Slice", chosen, [4 + classes], [1 << 40], [2]), axis=2)
