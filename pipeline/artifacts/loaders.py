"""Reading back what earlier tasks wrote into an output folder."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from yolo2dpu.board.model.description import DESCRIPTION_VERSION
from yolo2dpu.board.model.preprocessing import Preprocessor, input_table
from yolo2dpu.calibration.holdout import split
from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json
from yolo2dpu.common.machine import slices
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.images import preprocessed
from yolo2dpu.datasets.scenes import CALIBRATION, scene
from yolo2dpu.dpu.dcf import read_dpu
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.reading import read_quantized
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import as_metadata, read_archive, write_archive
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts import release_1_0 as earlier
from yolo2dpu.pipeline.artifacts.schemas import Quantization
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.reading import with_resize_settings
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path, model_source

if TYPE_CHECKING:
    from yolo2dpu.calibration.feed import Feed
    from yolo2dpu.calibration.recipe import Recipe

FLOAT_MODEL, PIECEWISE_MODEL, INT8_MODEL = "model.npz", "curves.npz", "quantized.npz"
HOLDOUT_SOURCE = "the calibration images held aside"
DEPLOY_MODEL = "quantize_results/deploy_model.pb"
EVAL_MODEL = "quantize_results/quantize_eval_model.pb"


def save_float(model: Model, folder: Path, stands_alone: bool = False) -> None:
    """An archive that stands alone has the class names too, and no frozen.pb beside it."""
    from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def

    folder.mkdir(exist_ok=True)
    write_archive(folder / FLOAT_MODEL, model, with_names=stands_alone)
    write_json(folder / "model.json", {"version": DESCRIPTION_VERSION} | model.describe())
    if not stands_alone:
        (folder / "frozen.pb").write_bytes(write_graph_def(model.graph, as_metadata(model) if model.heads else ""))


def save_darknet(model: Model, images: np.ndarray, stem: Path) -> None:
    """Or says why it cannot be. The images give its batch norms their statistics."""
    from yolo2dpu.calibration.diagnostics import sum_moments
    from yolo2dpu.network.formats.darknet.writer import write_darknet

    try:
        model.require_heads("A Darknet cfg")
        cfg, weights = write_darknet(model, sum_moments(model.graph, images))
    except UserError as error:
        say(f"  {error}")
        return
    stem.with_suffix(".cfg").write_bytes(cfg.encode())
    stem.with_suffix(".weights").write_bytes(weights)
    stem.with_suffix(".names").write_bytes("".join(f"{name}\n" for name in model.classes).encode(errors="replace"))


def load_float(folder: Path) -> Model:
    description, path = read_json(folder / "model.json", DESCRIPTION_VERSION), folder / FLOAT_MODEL
    model = read_archive(path) if path.exists() else earlier.float_model(folder / "frozen.pb", description)
    return model.with_metadata(description)


def load_quantized(out: Path) -> Model:
    description, path = Quantization.read(out).model, out / INT8_MODEL  # model.json may be of a later freeze
    model = read_archive(path) if path.exists() else earlier.int8_model(out / DEPLOY_MODEL, description)
    return model.with_metadata(description)


def load_unrounded(settings: Settings) -> Model:
    """The last float form that is stored whole: the user's, or the pruned one."""
    return load_float(settings.out / "pruned" if settings.prune else settings.out)


def load_piecewise(settings: Settings) -> Model | None:
    """The user's model with its activations replaced, if they had to be. `prune` or else `calibrate` stores it."""
    path = settings.out / ("pruned" if settings.prune else "") / PIECEWISE_MODEL
    return (
        with_piecewise_activations(load_float(settings.out)).with_graph(read_archive(path).graph)
        if path.exists()
        else None
    )


def load_to_quantize(settings: Settings) -> Model:
    return (None if settings.prune else load_piecewise(settings)) or load_unrounded(settings)


def piecewise_and_saved(job: Job, model: Model, feed: "Feed", folder: str = "") -> Model:
    curved = recipe(job.settings).with_piecewise(model, feed, job.checkpoints)
    if curved is not model:
        write_archive(job.path(str(Path(folder, PIECEWISE_MODEL))), curved)
    return curved


def load_to_compile(settings: Settings) -> Model:
    if path := deploy_model_path(settings):
        source = model_source(settings)
        model = read_quantized(path, source.cfg, source.names, source.anchors)
        return with_resize_settings(model, settings)
    return load_quantized(settings.out)


def calibration_set(out: Path) -> ImageSet:
    return ImageSet.read(out / "dataset.json")


def calibration_images(out: Path, preprocessor: Preprocessor, most: int) -> np.ndarray:
    return preprocessed(calibration_set(out).photos[:most], preprocessor)


def calibration_feed(settings: Settings, preprocessor: Preprocessor) -> "Feed":
    from yolo2dpu.calibration.feed import Feed

    photos = calibration_set(settings.out).photos
    parts = slices(len(photos), settings.batch)
    return Feed(lambda index: preprocessed(photos[parts[index]], preprocessor), len(parts))


def recipe(settings: Settings) -> "Recipe":
    from yolo2dpu.calibration.recipe import Recipe

    return Recipe(
        settings.method,
        settings.refine,
        settings.prune,
        settings.seed,
        chosen_dpu(settings),
        settings.widen,
    )


def holdout_set(settings: Settings) -> ImageSet:
    sample = calibration_set(settings.out)
    entries = [sample.entries[index] for index in split(len(sample.entries), settings.seed)[1]]
    return replace(sample, source=HOLDOUT_SOURCE, entries=entries, skipped=[], about="", notes=[], warnings=[])


def sample_picture(settings: Settings) -> np.ndarray:
    if deploy_model_path(settings) and not settings.calib:
        return scene(CALIBRATION, 0)[0]
    return calibration_set(settings.out).photos[0].pixels()


def as_input(picture: np.ndarray, model: Model) -> np.ndarray:
    """The int8 tensor that the board would give the DPU."""
    return np.asarray(
        input_table(2.0 ** model.graph.position(model.graph.input.name))[model.preprocessor.preprocess(picture)]
    )


def chosen_dpu(settings: Settings) -> Dpu:
    return read_dpu(settings.dcf) if settings.dcf else Dpu()
