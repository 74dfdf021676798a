"""The flags of `decent_q`: their parser, their checks, and their names in the library's messages."""

import os
from argparse import ArgumentParser, Namespace
from importlib.metadata import version
from pathlib import Path

from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import Value

BUILT_IN_FEEDERS = "default", "random"  # values of --input_fn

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
_FOR_BUILT_IN_FEEDERS = "batch_size", "image_dir", "image_list", "means", "scales"
_UNSUPPORTED_PREPROCESSING = "preprocess_type", "normalize"
_WITHOUT_EFFECT = "gpu", "gpu_memory_fraction"
_REQUIRED = {
    "quantize": ("input_nodes", "input_shapes", "output_nodes", "input_fn"),
    "inspect": (),
    "dump": ("input_fn",),
}


def parser() -> ArgumentParser:
    """The parser of all three commands' flags. It takes even those that `check_flags` then refuses."""
    flags = ArgumentParser("decent_q", description="Xilinx's quantizer command, on yolo2dpu.")
    add = flags.add_argument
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
    for name in _UNSUPPORTED_PREPROCESSING:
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
    add(
        "--cfg",
        type=Path,
        help="not the vendor's: the Darknet cfg, so that --refine can weigh errors by the detections",
    )
    add("--anchors", type=Path, help="not the vendor's: a file of anchors, in place of --cfg")
    add("--masks", help="not the vendor's: each head's anchors, coarsest head first, as 3,4,5/0,1,2")
    for name, value in _FIXED.items():
        add(f"--{name}", default=value, help=f"only {value}" if value else "refused")
    for name in _WITHOUT_EFFECT:
        add(f"--{name}", help="accepted; has no effect")
    return flags


def as_flag(name: str, value: Value) -> str:
    """Spell one of yolo2dpu's settings, with any value, as a user of `decent_q` would give it."""
    if isinstance(value, tuple):
        width, height = value
        return f"a height of {height} and a width of {width} in --input_shapes"
    if name == "size":
        return "size in --input_shapes"
    if name == "batch":
        return "batch from --input_fn"
    return f"--{name} {value}" if value else f"--{name}"


def check_flags(flags: Namespace) -> None:
    """Raise a `UserError` for the first flag that is unsupported, missing or out of range."""
    _refuse_unsupported(flags)
    _check_required(flags)
    _check_feeder_flags(flags)


def _refuse_unsupported(flags: Namespace) -> None:
    """Refuse the flags and the environment variable that would change the vendor's result, but not ours."""
    for name, supported in _FIXED.items():
        given = getattr(flags, name)
        if given != supported:
            raise UserError(f"--{name} {given} would change the result, and is not supported. Remove it.")
    if os.environ.get("DPU_ACCURACY", "1") != "1":
        raise UserError("DPU_ACCURACY would change the rounding, and is not supported. Unset it.")


def _check_required(flags: Namespace) -> None:
    """Refuse a command that lacks a flag which it or another flag needs, or that has no batch to run."""
    for name in _REQUIRED[flags.command]:
        if not getattr(flags, name):
            raise UserError(f"{flags.command} needs --{name}. Add it.")
    if flags.masks and not (flags.anchors or flags.cfg):
        raise UserError("--masks shares out the anchors of --anchors or --cfg. Add one, or remove --masks.")
    if min(flags.calib_iter, flags.max_dump_batches) < 1:
        raise UserError("--calib_iter and --max_dump_batches count batches. Give 1 or more.")


def _check_feeder_flags(flags: Namespace) -> None:
    """Refuse what the built-in feeders cannot do, and warn of their flags if the user's own function feeds."""
    advice = "Write a function that returns {input node: images}, and give it as --input_fn module.function."
    is_built_in = flags.input_fn in BUILT_IN_FEEDERS
    for name in _UNSUPPORTED_PREPROCESSING:
        if getattr(flags, name) is not None:
            raise UserError(f"--{name} is not supported, as the built-in feeder only stretches and scales. {advice}")
    if flags.command == "dump" and is_built_in:
        raise UserError(f"dump does not support the built-in --input_fn {flags.input_fn}. {advice}")
    if flags.batch_size is not None and flags.batch_size < 1:
        raise UserError("--batch_size counts images. Give 1 or more.")
    if is_built_in:
        return
    for name in _FOR_BUILT_IN_FEEDERS:
        if getattr(flags, name) is not None:
            warn(f"--{name} has no effect, since it is for --input_fn default.")
