"""What the tasks share through an output folder, in three parts.

- Models: saving and loading the float, piecewise-linear, pruned and quantized forms.
- Images: the calibration set that `dataset` chose, as arrays, as batches and as the hold-out set.
- The recipe and the DPU that the settings choose.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from yolo2dpu.board.model.description import DESCRIPTION_VERSION
from yolo2dpu.board.model.preprocessing import input_table
from yolo2dpu.board.model.tiling import Tiling
from yolo2dpu.calibration.holdout import split
from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json, write_json
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.scenes import CALIBRATION, scene
from yolo2dpu.dpu.dcf import read_dpu
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.formats.reading import read_quantized
from yolo2dpu.network.model import Model
from yolo2dpu.network.model_archive import as_metadata, read_archive, write_archive
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations
from yolo2dpu.pipeline.artifacts import release_1_0
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.reading import with_resize_settings
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.sources import deploy_model_path, model_source

if TYPE_CHECKING:
    from yolo2dpu.calibration.feed import Feed
    from yolo2dpu.calibration.recipe import Recipe

FLOAT_MODEL = "model.npz"
PIECEWISE_MODEL = "curves.npz"
INT8_MODEL = "quantized.npz"
DEPLOY_MODEL = "quantize_results/deploy_model.pb"
EVAL_MODEL = "quantize_results/quantize_eval_model.pb"
HOLDOUT_SOURCE = "the hold-out calibration images"


# Models


def save_float(model: Model, folder: Path, stands_alone: bool = False) -> None:
    """Write a float model into `folder` as model.npz, model.json and frozen.pb.

    With `stands_alone`, the archive holds the class names too, and no frozen.pb is written.
    """
    from yolo2dpu.network.formats.tensorflow.graph_def_writer import write_graph_def

    folder.mkdir(exist_ok=True)
    write_archive(folder / FLOAT_MODEL, model, with_names=stands_alone)
    write_json(folder / "model.json", {"version": DESCRIPTION_VERSION} | model.describe())
    if not stands_alone:
        (folder / "frozen.pb").write_bytes(write_graph_def(model.graph, as_metadata(model) if model.heads else ""))


def save_darknet(model: Model, images: np.ndarray, stem: Path) -> None:
    """Write a model as STEM.cfg, STEM.weights and STEM.names, or print why Darknet cannot express it.

    `images` give the batch norms their statistics.
    """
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
    """Read the float model that `save_float`, or release 1.0, wrote into `folder`."""
    description = read_json(folder / "model.json", DESCRIPTION_VERSION)
    path = folder / FLOAT_MODEL
    model = read_archive(path) if path.exists() else release_1_0.float_model(folder / "frozen.pb", description)
    return model.with_metadata(description)


def load_quantized(out: Path) -> Model:
    """Read the int8 model that `quantize`, of this release or an earlier one, wrote into an output folder."""
    description = Quantization.read(out).model  # model.json may be of a later freeze
    path = out / INT8_MODEL
    model = read_archive(path) if path.exists() else release_1_0.int8_model(out / DEPLOY_MODEL, description)
    return model.with_metadata(description)


def load_last_float(settings: Settings) -> Model:
    """Read the pruned float model with prune=, and otherwise the one that `freeze` wrote."""
    return load_float(_last_float_folder(settings))


def _last_float_folder(settings: Settings) -> Path:
    """The folder of the last float model: pruned/ with prune=, and otherwise the output folder itself."""
    return settings.out / "pruned" if settings.prune else settings.out


def load_piecewise(settings: Settings) -> Model | None:
    """Read the unpruned float model with piecewise-linear activations, or return None if it needed none.

    `prune` stores it, or else `calibrate`.
    """
    path = _last_float_folder(settings) / PIECEWISE_MODEL
    if not path.exists():
        return None
    model = with_piecewise_activations(load_float(settings.out))
    return model.with_graph(read_archive(path).graph)


def load_to_quantize(settings: Settings) -> Model:
    """Read the float model that is quantized: the pruned one, or else the piecewise-linear one, or else the user's."""
    if settings.prune:
        return load_last_float(settings)
    return load_piecewise(settings) or load_last_float(settings)


def make_and_save_piecewise(job: Job, model: Model, feed: "Feed", folder: str = "") -> Model:
    """Replace the activations that the DPU lacks by piecewise-linear ones, and return the model.

    If there were any, it is also saved in `folder` among the job's files, for `load_piecewise`.
    """
    piecewise = recipe(job.settings).with_piecewise(model, feed, job.checkpoints)
    if piecewise is not model:
        write_archive(job.path(str(Path(folder, PIECEWISE_MODEL))), piecewise)
    return piecewise


def load_to_compile(settings: Settings) -> Model:
    """Read the int8 model to compile: the deploy model that model= names, or else the result of `quantize`."""
    if path := deploy_model_path(settings):
        source = model_source(settings)
        model = read_quantized(path, source.cfg, source.names, source.anchors)
        return with_tiles(with_resize_settings(model, settings), settings)
    return load_quantized(settings.out)


def with_tiles(model: Model, settings: Settings) -> Model:
    """The model with tiles= in place of its own tiling, if that is set. The same grid keeps its overlap."""
    if not settings.tiles:
        return model
    if math.prod(settings.tiles) == 1:
        return replace(model, tiling=None)
    model.require_heads("tiles=")
    if model.tiling and sorted(settings.tiles) == sorted([model.tiling.columns, model.tiling.rows]):
        return model
    return replace(model, tiling=Tiling(*settings.tiles))


# Images


def calibration_set(out: Path) -> ImageSet:
    """Read the calibration images' list, which `dataset` wrote into an output folder."""
    return ImageSet.read(out / "dataset.json")


def calibration_inputs(settings: Settings, model: Model, most: int) -> np.ndarray:
    """Up to `most` of the calibration images, or of their tiles if the float model has any, as one array of bytes."""
    return calibration_feed(settings, model, most).sample


def calibration_feed(settings: Settings, model: Model, most: int | None = None) -> "Feed":
    """The calibration images, or tiles of them, in batches of batch=: `most` inputs, or else up to calib_count=."""
    from yolo2dpu.calibration.inputs import feed_of

    photos = calibration_set(settings.out).photos
    most = most or settings.calib_count
    return feed_of(model, lambda index: photos[index].pixels(), len(photos), most, settings.batch, settings.seed)


def holdout_set(settings: Settings) -> ImageSet:
    """The calibration images that seed= puts in the hold-out set, to validate on where there is no val=."""
    sample = calibration_set(settings.out)
    _, holdout = split(len(sample.entries), settings.seed)
    entries = [sample.entries[index] for index in holdout]
    return replace(sample, source=HOLDOUT_SOURCE, entries=entries, skipped=[], about="", notes=[], warnings=[])


def sample_picture(settings: Settings) -> np.ndarray:
    """One picture to check a kernel on: the first calibration image, or a generated one if there are none."""
    if deploy_model_path(settings) and not settings.calib:
        return scene(CALIBRATION, 0)[0]
    return calibration_set(settings.out).photos[0].pixels()


def as_input(picture: np.ndarray, model: Model) -> np.ndarray:
    """Preprocess and quantize a picture into the int8 HWC tensor that the board would give the DPU."""
    scale = 2.0 ** model.graph.position(model.graph.input.name)
    pixels = model.preprocessor.preprocess(picture)
    return np.asarray(input_table(scale)[pixels])


# The recipe and the DPU


def recipe(settings: Settings) -> "Recipe":
    """The quantization recipe that the settings choose."""
    from yolo2dpu.calibration.recipe import Recipe

    return Recipe(
        settings.method,
        settings.refine,
        settings.prune,
        settings.seed,
        chosen_dpu(settings),
        settings.widen,
    )


def chosen_dpu(settings: Settings) -> Dpu:
    """The DPU that dcf= describes, or else the tutorial's B1152."""
    return read_dpu(settings.dcf) if settings.dcf else Dpu()
