"""`decent_q`: the vendor's command line, as a thin front over the same library."""

import argparse
import hashlib
import os
import re
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from yolo2dpu.common.console import say, warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.machine import reuse_freed_memory
from yolo2dpu.pipeline.decent_q.publishing import publishing
from yolo2dpu.pipeline.engine.failures import plain_errors

if TYPE_CHECKING:
    from yolo2dpu.network.model import Model

# The vendor's flags that change the result, with the only value that can be honoured.
_FIXED = {
    "weight_bit": "8",
    "activation_bit": "8",
    "align_concat": "0",
    "simulate_dpu": "1",
    "adjust_shift_cut": "1",
    "adjust_shift_bias": "1",
    "mode": "frozen",
} | dict.fromkeys(("ignore_nodes", "nodes_bit", "input_meta_graph", "input_checkpoint", "dump_input_tensors"), "")
_BUILT_IN = "default", "random"
_OF_BUILT_IN = "batch_size", "image_dir", "image_list", "means", "scales"
_UNKNOWN_PREPARATION = "preprocess_type", "normalize"
# The library's messages name yolo2dpu's settings, which are flags here.
_AS_FLAGS = {
    r"\bsize=(\d+)x(\d+)": r"a height of \2 and a width of \1 in --input_shapes",
    r"\bsize=": "size in --input_shapes",
    r"\b(input_nodes|output_nodes|cfg|anchors|masks)=(?=\d)": r"--\1 ",
    r"\b(input_nodes|output_nodes|cfg|anchors|masks)=": r"--\1",
    "Lower batch=": "Lower the batch size",
}
_WITHOUT_EFFECT = "gpu", "gpu_memory_fraction"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("decent_q", description="Xilinx's quantizer command, on yolo2dpu.")
    add = parser.add_argument
    add("command", choices=["quantize", "inspect", "dump"])
    add("--version", action="version", version=f"decent_q from yolo2dpu {version('yolo2dpu')}")
    add("--input_frozen_graph", required=True, type=Path)
    add("--input_nodes", help="the one input node")
    add("--input_shapes", help="its shape, as ?,416,416,3")
    add("--output_nodes", help="separated by commas")
    add("--input_fn", help="module.function, called with iter=0, 1, ...; or default, or random")
    add("--batch_size", type=int, help="for --input_fn default or random")
    add("--image_dir", type=Path, help="for --input_fn default: the folder that the listed names are in")
    add("--image_list", type=Path, help="for --input_fn default: one image a line")
    add("--means", help="for --input_fn default: subtracted from the bytes, for each channel")
    add("--scales", help="for --input_fn default: what they are then multiplied by")
    for name in _UNKNOWN_PREPARATION:
        add(f"--{name}", help="refused")
    add("--method", type=int, choices=[0, 1], default=1, help="0 is non-overflow, and 1 min-diffs")
    add("--calib_iter", type=int, default=100)
    add("--skip_check", type=int, choices=[0, 1], default=0, help="1 leaves out the trial call of input_fn")
    add("--output_dir", default="./quantize_results")
    add("--max_dump_batches", type=int, default=1)
    add("--dump_float", type=int, choices=[0, 1], default=0)
    add(
        "--refine",
        nargs="?",
        const="1",
        default="0",
        choices=["0", "1", "no", "yes"],
        help="not the vendor's: refine the result",
    )
    add("--cfg", type=Path, help="not the vendor's: the Darknet cfg, so that --refine can judge by the detections")
    add("--anchors", type=Path, help="not the vendor's: a file of anchors, in place of --cfg")
    add("--masks", help="not the vendor's: each head's anchors, coarsest head first, as 3,4,5/0,1,2")
    for name, value in _FIXED.items():
        add(f"--{name}", default=value, help=f"only {value}" if value else "refused")
    for name in _WITHOUT_EFFECT:
        add(f"--{name}", help="accepted; has no effect")
    return parser


def main() -> int:
    flags = _parser().parse_args()
    reuse_freed_memory()
    try:
        with plain_errors():
            _refuse_what_cannot_be_honoured(flags)
            _check_feeder_flags(flags)
            {"quantize": _quantize, "inspect": _inspect, "dump": _dump}[flags.command](flags)
    except UserError as error:
        print(f"error: {_in_flags(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _in_flags(message: str) -> str:
    if re.search(r"line \d+: (\[|\w+= differs)", message):  # it quotes a cfg, whose keys look like settings
        return message
    for setting, flag in _AS_FLAGS.items():
        message = re.sub(setting, flag, message)
    return message


def _check_feeder_flags(flags: argparse.Namespace) -> None:
    own = "Write a function that returns {input node: images}, and give it as --input_fn module.function."
    for name in _UNKNOWN_PREPARATION:
        if getattr(flags, name) is not None:
            raise UserError(f"--{name} is not supported, as the built-in feeder only stretches and scales. {own}")
    if flags.command == "dump" and flags.input_fn in _BUILT_IN:
        raise UserError(f"dump does not support the built-in --input_fn {flags.input_fn}. {own}")
    if flags.batch_size is not None and flags.batch_size < 1:
        raise UserError("--batch_size counts images. Give 1 or more.")
    for name in _OF_BUILT_IN if flags.input_fn not in _BUILT_IN else ():
        if getattr(flags, name) is not None:
            warn(f"--{name} has no effect, since it is for --input_fn default.")


def _refuse_what_cannot_be_honoured(flags: argparse.Namespace) -> None:
    for name, value in _FIXED.items():
        if getattr(flags, name) != value:
            raise UserError(
                f"--{name} {getattr(flags, name)} would change the result, and is not supported. Remove it."
            )
    if os.environ.get("DPU_ACCURACY", "1") != "1":
        raise UserError("DPU_ACCURACY would change the rounding, and is not supported. Unset it.")
    needed = {"quantize": ("input_nodes", "input_shapes", "output_nodes", "input_fn"), "dump": ("input_fn",)}
    for name in needed.get(flags.command, ()):
        if not getattr(flags, name):
            raise UserError(f"{flags.command} needs --{name}. Add it.")
    if flags.masks and not (flags.anchors or flags.cfg):
        raise UserError("--masks shares out the anchors of --anchors or --cfg. Add one, or remove --masks.")
    if min(flags.calib_iter, flags.max_dump_batches) < 1:
        raise UserError("--calib_iter and --max_dump_batches count batches. Give 1 or more.")


def _inspect(flags: argparse.Namespace) -> None:
    from yolo2dpu.network.formats.tensorflow.summary import summarize_graph_def

    say("\n".join(summarize_graph_def(flags.input_frozen_graph).lines()))


def _checked_model(flags: argparse.Namespace) -> "Model":
    from yolo2dpu.network.formats.anchors import GivenAnchors
    from yolo2dpu.network.formats.model_files import ModelFile
    from yolo2dpu.network.formats.reading import read_model

    if "," in flags.input_nodes:
        raise UserError(
            f"--input_nodes {flags.input_nodes}: only a network with one input is supported. Give that one."
        )
    sides = re.fullmatch(r"(?:\?|-1|\d+),([1-9]\d*),([1-9]\d*),([1-9]\d*)", flags.input_shapes.replace(" ", ""))
    if not sides:
        raise UserError(
            f"--input_shapes {flags.input_shapes} is not batch,height,width,channels. Write it as ?,416,416,3."
        )
    height, width, channels = map(int, sides.groups())
    outputs = [name.strip() for name in flags.output_nodes.split(",") if name.strip()]
    file = ModelFile("frozen", flags.input_frozen_graph)
    # Here anchors only weigh the errors of refinement, so doubtful ones cannot make a wrong model.
    anchors = GivenAnchors(flags.anchors, flags.masks, forced=True) if flags.anchors or flags.masks else None
    nodes = flags.input_nodes.strip(), outputs
    model = read_model(file, flags.cfg, None, (width, height), *nodes, images_only=False, anchors=anchors)
    if model.graph.input.shape.channels != channels:
        raise UserError(
            f"{file.path} takes {model.graph.input.shape.channels} channels, not {channels}. Correct --input_shapes."
        )
    for note in model.notes:
        say(f"INFO: {_in_flags(note)}")
    for warning in model.warnings:
        warn(_in_flags(warning))
    return model


def _quantize(flags: argparse.Namespace) -> None:
    import numpy as np

    from yolo2dpu.calibration.feed import Feed
    from yolo2dpu.calibration.min_diffs import Batch
    from yolo2dpu.calibration.recipe import Recipe
    from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
    from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def
    from yolo2dpu.pipeline.decent_q.built_in import built_in_feeder
    from yolo2dpu.pipeline.decent_q.input_fn import InputFunction

    say("INFO: Checking Float Graph...")
    model = _checked_model(flags)
    image = model.graph.input
    if flags.input_fn in _BUILT_IN:
        source = built_in_feeder(flags, image.shape)
    else:
        nodes = {flags.input_nodes.strip(), image.name}
        source = partial(InputFunction(flags.input_fn).batch, nodes=nodes, shape=(None, *image.shape))
    if not flags.skip_check:
        source(0)  # the vendor's trial call, which an input_fn with state counts on
    say(f"INFO: Float Graph Check Done.\nINFO: Calibrating for {flags.calib_iter} iterations...")
    first_seen: dict[bytes, int] = {}

    def load_batch(iteration: int) -> Batch:
        batch = np.array(source(iteration), order="C")  # a copy, in case it reuses its own
        first = first_seen.setdefault(hashlib.sha256(batch.data).digest(), iteration)
        return batch if first == iteration else first

    recipe = Recipe("min-diffs" if flags.method else "non-overflow", refine=flags.refine in ("1", "yes"))
    graph = recipe.run(model, Feed(load_batch, flags.calib_iter)).graph
    if repeats := flags.calib_iter - len(first_seen):
        say(f"INFO: {repeats} of the {flags.calib_iter} batches repeated an earlier one, whose result was reused.")
    say("INFO: Calibration Done.\nINFO: Generating Deploy Model...")
    contents = {"quantize_eval_model": write_graph_def(graph), "deploy_model": write_deploy(graph)}
    paths = {name: os.path.join(flags.output_dir, f"{name}.pb") for name in contents}
    with publishing(Path(flags.output_dir)) as folder:
        for name, content in contents.items():
            (folder / f"{name}.pb").write_bytes(content)
    say(f"INFO: Deploy Model Generated.\n{'*' * 21} Quantization Summary {'*' * 21}\nINFO: Output:")
    say("\n".join(f"  {name}: {path}" for name, path in paths.items()))


def _dump(flags: argparse.Namespace) -> None:
    from yolo2dpu.network.formats.tensorflow.dump import dump_tensors
    from yolo2dpu.pipeline.decent_q.input_fn import InputFunction

    feeds = map(InputFunction(flags.input_fn).feed, range(flags.max_dump_batches))
    say(f"INFO: Start Dumping for {flags.max_dump_batches} batches")
    with publishing(Path(flags.output_dir)) as folder:
        dump_tensors(
            flags.input_frozen_graph,
            feeds,
            folder,
            flags.dump_float,
            lambda text: say(f"INFO: {text}"),
            flags.max_dump_batches,
        )
    say(f"INFO: Dump results are saved in {flags.output_dir}.")
