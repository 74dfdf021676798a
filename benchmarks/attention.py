"""How far int8 attention is from float in trained models, and a block's modelled time. Name sizes, or none for all."""

import sys

import cv2
import numpy as np
from harness import IMAGES, model_settings, row

from yolo2dpu.calibration.min_diffs import position_of
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.speed import compiled_ms
from yolo2dpu.network.arithmetic import round_activations
from yolo2dpu.network.attention import attend
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.graph import Attention, Graph, Input, Shape, new_conv
from yolo2dpu.network.runner import runner

MODELS = "yolo11n-coco", "yolo26n-coco", "yolov10n-coco"
SIZES = 320, 416, 640, 1024, 1280
PICTURES = 2
STRIDE = 32


def float_attention(queries, keys, values):
    """Attention on [images, pixels, channels], with an exact softmax."""
    scores = queries @ keys.mT
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True) @ values


def errors(inputs):
    """One head's relative error in int8, and the same with an exact softmax, for its float queries, keys and values."""
    wanted = float_attention(*inputs)
    position = position_of(wanted, "min-diffs")
    positions = [position_of(each, "min-diffs") for each in inputs]
    integers = list(map(round_activations, inputs, positions))
    ours = np.array([attend(image, positions, position) for image in zip(*integers, strict=True)])
    rounded = [each * np.float32(2.0**-at) for each, at in zip(integers, positions, strict=True)]
    floor = round_activations(float_attention(*rounded), position)
    return [np.linalg.norm(each * 2.0**-position - wanted) / np.linalg.norm(wanted) for each in (ours, floor)]


def heads_inputs(model):
    """Yield the float queries, keys and values of each of a model's heads, on some training pictures."""
    files = sorted(IMAGES["calib"].iterdir())[:PICTURES]
    images = np.stack([model.preprocessor.preprocess(cv2.imread(str(file))) for file in files])
    names = [name for layer in model.graph.attentions for name in layer.inputs]
    tensors = runner(Graph(model.graph.layers, tuple(names)).without_dead_layers())(images)
    for start in range(0, len(tensors), 3):
        yield [each.reshape(PICTURES, -1, each.shape[3]) for each in tensors[start : start + 3]]


def block_ms(side):
    """The modelled time of two heads with queries of 32 channels and values of 64, on a grid with that side."""
    image = Input(name="image", shape=Shape(side, side, 32))
    values = new_conv("values", image.name, np.zeros((1, 1, 32, 64), np.float32), None)
    head = Attention(name="head", inputs=(image.name, image.name, values.name))
    with_head = compiled_ms(Graph((image, values, head), (head.name,)), Dpu(), 150)
    return 2 * (with_head - compiled_ms(Graph((image, values), (values.name,)), Dpu(), 150))


models = [read_model(identify(model_settings(name)["model"])) for name in MODELS]
row("size", "pixels", "error, %", "with an exact softmax, %", "a block, ms")
for size in map(int, sys.argv[1:] or SIZES):
    found = [errors(inputs) for model in models for inputs in heads_inputs(model.resized(size, size))]
    row(size, (size // STRIDE) ** 2, *100 * np.mean(found, axis=0), block_ms(size // STRIDE))
