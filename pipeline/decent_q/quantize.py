"""`decent_q quantize`: from a frozen float graph to the deploy model and the evaluation model."""

import hashlib
import os
import re
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np

from yolo2dpu.calibration.feed import Feed
from yolo2dpu.calibration.min_diffs import Batch
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.anchors import GivenAnchors
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.formats.reading import read_model
from yolo2dpu.network.formats.tensorflow.deploy import why_no_deploy_model, write_deploy
from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
from yolo2dpu.network.graph import Graph, Input, Shape
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.decent_q.built_in import Feeder, built_in_feeder
from yolo2dpu.pipeline.decent_q.flags import BUILT_IN_FEEDERS
from yolo2dpu.pipeline.decent_q.input_fn import InputFunction
from yolo2dpu.pipeline.decent_q.publishing import publishing

_SUMMARY_RULE = "*" * 21


def quantize(flags: Namespace) -> None:
    """Read the float graph, calibrate it and write both models, with the vendor's lines of progress."""
    say("INFO: Checking Float Graph...")
    model = _read_float_model(flags)
    feeder = _feeder(flags, model.graph.input)
    if not flags.skip_check:
        feeder(0)  # the vendor's trial call, which an input_fn with state counts on
    say(f"INFO: Float Graph Check Done.\nINFO: Calibrating for {flags.calib_iter} iterations...")
    graph = _calibrate(model, feeder, flags)
    say("INFO: Calibration Done.\nINFO: Generating Deploy Model...")
    _write_models(graph, flags.output_dir)


def _read_float_model(flags: Namespace) -> Model:
    """Read the network between --input_nodes and --output_nodes at --input_shapes, and print the reader's notes."""
    if "," in flags.input_nodes:
        raise UserError(
            f"--input_nodes {flags.input_nodes}: only a network with one input is supported. Give that one."
        )
    shape = _parse_shape(flags.input_shapes)
    file = ModelFile("frozen", flags.input_frozen_graph)
    # Here anchors only weigh the errors of refinement, so doubtful ones cannot make a wrong model.
    anchors = GivenAnchors(flags.anchors, flags.masks, forced=True) if flags.anchors or flags.masks else None
    model = read_model(
        file,
        flags.cfg,
        size=(shape.width, shape.height),
        input_node=flags.input_nodes.strip(),
        output_nodes=[name.strip() for name in flags.output_nodes.split(",") if name.strip()],
        images_only=False,
        anchors=anchors,
    )
    channels = model.graph.input.shape.channels
    if channels != shape.channels:
        raise UserError(f"{file.path} takes {channels} channels, not {shape.channels}. Correct --input_shapes.")
    if reason := why_no_deploy_model(model.graph):
        raise UserError(
            f"{file.path} cannot become a deploy_model.pb, since {reason}. "
            f"`yolo2dpu package model={file.path}` builds it for the board with our own compiler."
        )
    for note in model.notes:
        say(f"INFO: {note}")
    for warning in model.warnings:
        warn(warning)
    return model


def _parse_shape(text: str) -> Shape:
    """Parse --input_shapes, as in ?,416,416,3, into the shape of one image."""
    sides = re.fullmatch(r"(?:\?|-1|\d+),([1-9]\d*),([1-9]\d*),([1-9]\d*)", text.replace(" ", ""))
    if not sides:
        raise UserError(f"--input_shapes {text} is not batch,height,width,channels. Write it as ?,416,416,3.")
    return Shape(*map(int, sides.groups()))


def _feeder(flags: Namespace, image: Input) -> Feeder:
    """The source of batches for the input layer `image` that --input_fn names: a built-in one, or the user's."""
    if flags.input_fn in BUILT_IN_FEEDERS:
        return built_in_feeder(flags, image.shape)
    names = {flags.input_nodes.strip(), image.name}
    return partial(InputFunction(flags.input_fn).batch, input_names=names, shape=image.shape)


def _calibrate(model: Model, feeder: Feeder, flags: Namespace) -> Graph:
    """Quantize a model on --calib_iter batches. A batch that repeats an earlier one is not run again."""
    first_iterations: dict[bytes, int] = {}  # by the batch's digest

    def load_batch(iteration: int) -> Batch:
        """The images of an iteration, or the number of the earlier one that had the same."""
        batch = np.array(feeder(iteration), order="C")  # a copy, in case the feeder reuses its array
        first = first_iterations.setdefault(hashlib.sha256(batch.data).digest(), iteration)
        return batch if first == iteration else first

    recipe = Recipe("min-diffs" if flags.method == 1 else "non-overflow", refine=flags.refine in ("1", "yes"))
    graph = recipe.run(model, Feed(load_batch, flags.calib_iter)).graph
    if repeats := flags.calib_iter - len(first_iterations):
        say(f"INFO: {repeats} of the {flags.calib_iter} batches repeated an earlier one, whose result was reused.")
    return graph


def _write_models(graph: Graph, output_dir: str) -> None:
    """Write a quantized graph as quantize_eval_model.pb and deploy_model.pb, and print where they are."""
    contents = {"quantize_eval_model": write_graph_def(graph), "deploy_model": write_deploy(graph)}
    with publishing(Path(output_dir)) as folder:
        for name, content in contents.items():
            (folder / f"{name}.pb").write_bytes(content)
    say(f"INFO: Deploy Model Generated.\n{_SUMMARY_RULE} Quantization Summary {_SUMMARY_RULE}\nINFO: Output:")
    for name in contents:
        say(f"  {name}: {os.path.join(output_dir, name)}.pb")  # not a Path, which would drop the vendor's ./
