"""report.html and fit.html: each one file, with its pictures inside it and no script."""

from typing import Any

import numpy as np

from yolo2dpu.board._decoder import DEFAULT_SCORE, Decoder
from yolo2dpu.board._drawing import as_jpeg
from yolo2dpu.calibration._diagnostics import layer_statistics
from yolo2dpu.calibration._positions import Positions, round_to_nearest
from yolo2dpu.common._files import read_json
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.dpu._speed import compiled_ms
from yolo2dpu.network._model import Model
from yolo2dpu.pipeline import _built as built
from yolo2dpu.pipeline._evaluation.fitting import subject_of
from yolo2dpu.pipeline._rendering import render
from yolo2dpu.pipeline._report.pictures import side_by_side
from yolo2dpu.pipeline._report.plots import data_url, fit_plot, layers_plot
from yolo2dpu.pipeline._settings import Settings

_PICTURES = 6


def write_report(settings: Settings, titles: dict[str, str]) -> str:
    out, model, dpu = settings.out, built.load_to_quantize(settings), built.chosen_dpu(settings)
    evaluation, calibration = read_json(out / "evaluation.json"), read_json(out / "calibration.json")
    plain = round_to_nearest(model.graph, Positions(**calibration["plain_positions"]))
    images = built.calibration_images(out, model.graph, built.IMAGES_FOR_STATISTICS)
    series = {"refined": calibration["layers"]} if "layers" in calibration else {}
    series[f"plain {calibration['method']}"] = layer_statistics(model.graph, plain, images)
    titles = titles | {"plain": f"int8, plain {calibration['method']}"}
    titles |= {"int8": "int8, refined" if "plain" in evaluation else titles["plain"]}
    fit = read_json(out / "fit.json") if (out / "fit.json").exists() else None
    if fit and fit["subject"] != subject_of(settings):
        fit = None  # of another model, DPU or validation set
    per_class = evaluation["float"].get("per_class", {})
    return render(
        "report.html",
        title=_title(settings),
        model=model.describe(),
        sizes=read_json(out / "quantize.json"),
        timing={"ms": compiled_ms(model.graph, dpu, settings.clock), "dpu": dpu.name, "clock": settings.clock},
        evaluation=evaluation,
        rows={title: evaluation[name] for name, title in titles.items() if name in evaluation},
        classes=sorted(per_class, key=lambda name: evaluation["int8"]["per_class"][name] - per_class[name]),
        layers=sorted(next(iter(series.values())), key=lambda layer: layer["snr_db"]),
        layers_plot=layers_plot(series),
        pictures=_pictures(settings, model),
        threshold=DEFAULT_SCORE,
        fit=fit,
        fit_plot=fit and fit_plot(fit),
    )


def write_fit_report(settings: Settings, fit: dict[str, Any]) -> str:
    return render("fit.html", title=_title(settings), fit=fit, fit_plot=fit_plot(fit))


def _title(settings: Settings) -> str:
    return settings.model or "The built-in demo"


def _pictures(settings: Settings, model: Model) -> list[tuple[str, str]]:
    """Spread evenly over the images in which either model finds something."""
    photos, decoder = ImageSet.read(settings.out / "validation.json").photos, Decoder(model.describe())
    with np.load(settings.out / "evaluation_boxes.npz") as stored:
        sure = {name: stored[name][stored[name][:, 5] >= DEFAULT_SCORE] for name in ("float", "int8")}
    indices = np.unique(np.concatenate([boxes[:, 0] for boxes in sure.values()])).astype(int).tolist() or [0]
    pictures = []
    for index in indices[:: max(len(indices) // _PICTURES, 1)][:_PICTURES]:
        found = {name: decoder.detections(boxes[boxes[:, 0] == index, 1:]) for name, boxes in sure.items()}
        pictures.append(
            (photos[index].path.name, data_url(as_jpeg(side_by_side(photos[index].pixels(), found, 480), 85), "jpeg"))
        )
    return pictures
