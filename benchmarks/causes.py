"""Where the head error of a refined model comes from, on held-aside images. Name models, or none for all.

Each cause acts alone in the float network. The parameters cannot: they are solved to make up for the others. So their
row is what all the other causes together leave of the whole.
"""

import sys

import numpy as np
from harness import row
from holdout import MODELS, start_and_holdout

from yolo2dpu.calibration.positions import tied_tensors
from yolo2dpu.calibration.refinement import STEPS
from yolo2dpu.calibration.sensitivity.head_error import HoldoutError
from yolo2dpu.common.machine import blas_threads
from yolo2dpu.network.arithmetic import HIGHEST, LOWEST, as_float
from yolo2dpu.network.differentiable import activate, run_layer
from yolo2dpu.network.graph import Add, Attention, Conv, Input, PiecewiseLinear, only_moves_values
from yolo2dpu.network.lazy_tensorflow import tf

BATCHES = 12
KINDS = (
    "the input",
    "the inputs of pieces",
    "other depthwise layers",
    "tensors that a concat ties",
    "other activations",
    "adds and attention",
    "the heads",
)


def kinds_of(graph):
    """The entry of `KINDS` for each layer that rounds."""
    sources = [[name for name in group if not only_moves_values(graph[name])] for group in tied_tensors(graph)]
    tied = {name for names in sources if len(names) > 1 for name in names}
    activated = {layer.inputs[0] for layer in graph.piecewise}

    def kind(layer):
        if isinstance(layer, Input):
            return "the input"
        if layer.name in graph.outputs:
            return "the heads"
        if layer.name in activated:
            return "the inputs of pieces"
        if isinstance(layer, Add | Attention):
            return "adds and attention"
        if isinstance(layer, Conv) and layer.per_channel:
            return "other depthwise layers"
        return "tensors that a concat ties" if layer.name in tied else "other activations"

    return {layer.name: kind(layer) for layer in graph.layers if not only_moves_values(layer)}


def smooth(state, layer, values):
    """The teacher's activation in place of a layer's pieces, on the student's channels."""
    source, result = state.maps[layer.inputs[0]], state.maps[layer.name]
    arguments = (values - source.shifts) / np.where(source.scales, source.scales, 1)
    return activate(state.context.teacher.graph[layer.name].activation, arguments) * result.scales + result.shifts


def outputs(state, images, rounded=(), clips=False, has_pieces=False):
    """The float network's outputs, in which the layers `rounded` are rounded at their positions."""

    def step(layer, sources):
        is_smooth = isinstance(layer, PiecewiseLinear) and not has_pieces
        values = smooth(state, layer, *sources) if is_smooth else run_layer(layer, sources)
        steps = values * 2.0 ** state.positions.outputs[layer.name]
        steps = tf.floor(steps + 0.5) if layer.name in rounded else steps
        steps = tf.clip_by_value(steps, LOWEST, HIGHEST) if clips else steps
        return steps / 2.0 ** state.positions.outputs[layer.name]

    batches = [state.graph.walk(step, as_float(batch)) for batch in np.split(images, BATCHES)]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def errors_by_cause(name):
    """The head error of the model `name`, by its cause."""
    state, holdout = start_and_holdout(name)
    with blas_threads(1):
        for step in STEPS:
            state = step(state)
    error = HoldoutError(state.context.teacher, holdout)
    kinds = kinds_of(state.graph)
    found = {"the pieces, before any layer makes up for them": 0.0}
    if state.graph.piecewise:
        found = dict.fromkeys(found, error.of_outputs(outputs(state, holdout, has_pieces=True)))
    for kind in KINDS:
        names = {layer for layer in kinds if kinds[layer] == kind}
        found[f"rounding {kind}"] = error.of_outputs(outputs(state, holdout, names)) if names else 0.0
    found["clipping"] = error.of_outputs(outputs(state, holdout, clips=True))
    together = error.of_outputs(outputs(state, holdout, kinds, clips=True))
    whole = error(state.quantized())
    found["all rounding and clipping together"] = together
    found["what integer weights and pieces add"] = whole - together
    found["the int8 model"] = whole
    return found


if __name__ == "__main__":
    names = sys.argv[1:] or MODELS
    columns = [errors_by_cause(name) for name in names]
    row("error on the hold-out", *names)
    for cause in columns[0]:
        row(cause, *(f"{column[cause]:.3f}" for column in columns))
