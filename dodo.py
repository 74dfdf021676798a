"""The pipeline. Asking for a task runs those that it needs, and nothing else.

    labelled photos ── data ── train ─┐
    model ────────────────────────────┴─ freeze ── inspect ─┐             ┌─ evaluate ── report
                                                            ├─ calibrate ── quantize ── compile ── package ─┬─ deploy
    images ──────────────────────────────────────── dataset ┘             └─ detect, dump, export           └─ rehearse

Each is defined by the file of its name in pipeline/_tasks/. The `yolo2dpu` command runs the same ones from any folder.
"""

import sys

from yolo2dpu.pipeline.engine.runner import DoitTask, Pipeline

pipeline = Pipeline.for_command_line(sys.argv[1:])
DOIT_CONFIG = pipeline.config


# From labelled photographs to a model


def task_data() -> DoitTask:
    """data= -> data/: its three parts"""
    return pipeline.task("data")


def task_train() -> DoitTask:
    """the model file and the first two parts -> trained/"""
    return pipeline.task("train")


# From a model and images to int8


def task_freeze() -> DoitTask:
    """the model file, or the trained model -> model.npz, model.json and frozen.pb"""
    return pipeline.task("freeze")


def task_inspect() -> DoitTask:
    """the float model, or an ELF -> inspect.json"""
    return pipeline.task("inspect")


def task_dataset() -> DoitTask:
    """calib= -> dataset.json"""
    return pipeline.task("dataset")


def task_prune() -> DoitTask:
    """the float model and the images -> pruned/"""
    return pipeline.task("prune")


def task_calibrate() -> DoitTask:
    """the float or pruned model and the images -> calibration.json"""
    return pipeline.task("calibrate")


def task_finetune() -> DoitTask:
    """the calibrated model and the images -> finetune.json"""
    return pipeline.task("finetune")


def task_quantize() -> DoitTask:
    """the last of those -> quantized.npz and quantize_results/"""
    return pipeline.task("quantize")


# How good it is


def task_validation() -> DoitTask:
    """val= and labels= -> validation.json"""
    return pipeline.task("validation")


def task_evaluate() -> DoitTask:
    """each form of the model and the validation images -> evaluation.json"""
    return pipeline.task("evaluate")


def task_report() -> DoitTask:
    """the evaluation -> report.html"""
    return pipeline.task("report")


def task_detect() -> DoitTask:
    """the float and int8 models and images= -> detect/"""
    return pipeline.task("detect")


def task_dump() -> DoitTask:
    """the int8 model and images= -> dump/"""
    return pipeline.task("dump")


def task_export() -> DoitTask:
    """the float and int8 models -> export/"""
    return pipeline.task("export")


def task_fit() -> DoitTask:
    """the float model, both sets of images and fps= -> fit.toml"""
    return pipeline.task("fit")


# To the board


def task_compile() -> DoitTask:
    """the int8 model -> compile/"""
    return pipeline.task("compile")


def task_package() -> DoitTask:
    """the int8 model and its ELF -> package.tar.gz"""
    return pipeline.task("package")


def task_rehearse() -> DoitTask:
    """the package and images= -> rehearsal/"""
    return pipeline.task("rehearse")


def task_deploy() -> DoitTask:
    """the package -> the board"""
    return pipeline.task("deploy")


def task_rollback() -> DoitTask:
    """the board -> its package before"""
    return pipeline.task("rollback")


def task_status() -> DoitTask:
    """the stamps -> what is current, and why the rest is not"""
    return pipeline.task("status")
