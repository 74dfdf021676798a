"""Reading back what earlier tasks wrote into an output folder."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board._letterbox import input_table, letterbox
from yolo2dpu.calibration._held_aside import MOST_IMAGES, split
from yolo2dpu.calibration._positions import Positions, placed, round_to_nearest
from yolo2dpu.common._files import read_json, write_json
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.datasets._images import letterboxed
from yolo2dpu.datasets._scenes import CALIBRATION, scene
from yolo2dpu.dpu._dcf import read_dpu
from yolo2dpu.dpu._description import Dpu
from yolo2dpu.network._formats.tensorflow.deploy import read_deploy
from yolo2dpu.network._formats.tensorflow.reader import read_tensorflow
from yolo2dpu.network._formats.tensorflow.stock_writer import write_stock
from yolo2dpu.network._graph import Conv, Graph
from yolo2dpu.network._model import Model
from yolo2dpu.network._model_files import ModelFile
from yolo2dpu.network._reading import read_quantized
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._sources import deploy_model_path, model_source

DEPLOY_MODEL = "quantize_results/deploy_model.pb"
EVAL_MODEL = "quantize_results/quantize_eval_model.pb"
IMAGES_FOR_STATISTICS = 4


def save_float(model: Model, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "frozen.pb").write_bytes(write_stock(model.graph))
    write_json(folder / "model.json", model.describe())


def load_float(folder: Path) -> Model:
    description = read_json(folder / "model.json")
    file = ModelFile("frozen", folder / "frozen.pb")
    graph = read_tensorflow(file, input_node=description["input"], output_nodes=description["outputs"]).graph
    return Model.described(graph, description)


def load_to_quantize(settings: Settings) -> Model:
    return load_float(settings.out / "pruned" if settings.prune else settings.out)


def load_quantized(out: Path) -> Model:
    description = read_json(out / "quantize.json")["model"]  # model.json may be of a later freeze
    graph = read_deploy(out / DEPLOY_MODEL, tuple(head["layer"] for head in description["heads"]))
    return Model.described(graph, description)


def load_to_compile(settings: Settings) -> Model:
    if path := deploy_model_path(settings):
        source = model_source(settings)
        return read_quantized(path, source.cfg, source.names)
    return load_quantized(settings.out)


def sample_picture(settings: Settings) -> np.ndarray:
    if deploy_model_path(settings) and not settings.calib:
        return scene(CALIBRATION, 0)[0]
    return calibration_set(settings.out).photos[0].pixels()


def as_input(picture: np.ndarray, graph: Graph) -> np.ndarray:
    """The int8 tensor that the board would give the DPU."""
    return np.asarray(input_table(2.0 ** graph.position(graph.input.name))[letterbox(picture, graph.input.shape)])


def save_calibration(path: Path, plain: Positions, adjusted: Graph | None, facts: dict[str, Any]) -> None:
    """Positions as JSON. Integers go in an .npz beside it, if they are not just the float weights rounded."""
    if adjusted:
        arrays = {f"{conv.name}:weights": conv.weights.astype(np.int8) for conv in adjusted.convs}
        arrays |= {f"{conv.name}:bias": conv.bias.astype(np.int8) for conv in adjusted.convs if conv.bias is not None}
        np.savez(path.with_suffix(".npz"), allow_pickle=False, **arrays)
    positions, weights = (Positions.of(adjusted), path.with_suffix(".npz").name) if adjusted else (plain, None)
    write_json(path, {"positions": asdict(positions), "adjusted_weights": weights, **facts})


def load_calibration(path: Path, graph: Graph) -> Graph:
    content = read_json(path)
    positions = Positions(**content["positions"])
    if not content["adjusted_weights"]:
        return round_to_nearest(graph, positions)
    with np.load(path.with_name(content["adjusted_weights"])) as stored:
        arrays = {name: values.astype(np.float32) for name, values in stored.items()}
    layers = (placed(layer, positions) for layer in graph.layers)
    return graph.replacing(
        replace(layer, weights=arrays[f"{layer.name}:weights"], bias=arrays.get(f"{layer.name}:bias"))
        if isinstance(layer, Conv)
        else layer
        for layer in layers
    )


def load_integers(settings: Settings, graph: Graph) -> Graph:
    return load_calibration(settings.out / ("finetune.json" if settings.finetune else "calibration.json"), graph)


def load_contestants(settings: Settings) -> dict[str, Model]:
    """Every form of the model that there is to compare, under its name in evaluation.json."""
    models = {"float": load_float(settings.out)}
    if settings.prune:
        models["pruned"] = load_to_quantize(settings)
    calibration = read_json(settings.out / "calibration.json")
    if calibration["adjusted_weights"] or settings.finetune:
        source = models.get("pruned", models["float"])
        models["plain"] = source.with_graph(round_to_nearest(source.graph, Positions(**calibration["plain_positions"])))
    return models | {"int8": load_quantized(settings.out)}


def calibration_set(out: Path) -> ImageSet:
    return ImageSet.read(out / "dataset.json")


def calibration_images(out: Path, graph: Graph, most: int = MOST_IMAGES) -> np.ndarray:
    return letterboxed(calibration_set(out).photos[:most], graph.input.shape)


def held_aside(settings: Settings) -> ImageSet:
    sample = calibration_set(settings.out)
    entries = [sample.entries[index] for index in split(len(sample.entries), settings.seed)[1]]
    return ImageSet("the calibration images held aside", entries, {}, [])


def chosen_dpu(settings: Settings) -> Dpu:
    return read_dpu(settings.dcf) if settings.dcf else Dpu()
