"""report.html and fit.html: each one file, with its pictures inside it and no script."""

from typing import Any

import numpy as np

from yolo2dpu.board._decoder import DEFAULT_SCORE, Decoder
from yolo2dpu.board._drawing import as_jpeg
from yolo2dpu.calibration._diagnostics import layer_statistics
from yolo2dpu.calibration._positions import round_to_nearest
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.dpu._speed import compiled_ms
from yolo2dpu.network._model import Model
from yolo2dpu.pipeline import _built as built
from yolo2dpu.pipeline._evaluation.fitting import subject_of
from yolo2dpu.pipeline._evaluation.found import Found
from yolo2dpu.pipeline._integers import IMAGES_FOR_STATISTICS, Calibration, Finetuning
from yolo2dpu.pipeline._rendering import render
from yolo2dpu.pipeline._report.pictures import side_by_side
from yolo2dpu.pipeline._report.plots import data_url, fit_plot, layers_plot, training_plot
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._sources import is_demo
from yolo2dpu.pipeline._stored import FORMS, Data, Evaluation, Fit, Quantization, Training

_PICTURES = 6


def write_report(settings: Settings) -> str:
    out, model, dpu = settings.out, built.load_to_quantize(settings), built.chosen_dpu(settings)
    evaluation, calibration = Evaluation.read(out), Calibration.read(out)
    plain, method = round_to_nearest(model.graph, calibration.plain_positions), f"plain {calibration.method}"
    series = {"refined": calibration.layers} if calibration.layers else {}
    series[method] = layer_statistics(
        model.graph, plain, built.calibration_images(out, model.fitting, IMAGES_FOR_STATISTICS)
    )
    last_step = "fine-tuned" if settings.finetune else "refined" if calibration.adjusted_weights else method
    titles = FORMS | {"plain": f"int8, {method}", "untuned": "int8, refined", "int8": f"int8, {last_step}"}
    fit = Fit.read(out) if (out / Fit.FILE).exists() else None
    if fit and fit.subject != subject_of(settings):
        fit = None  # of another model, DPU, recipe or set of images
    exact, rounded = (evaluation.results[name].per_class for name in ("float", "int8"))
    return render(
        "report.html",
        title=_title(settings),
        model=model,
        sizes=Quantization.read(out),
        timing={"ms": compiled_ms(model.graph, dpu, settings.clock), "dpu": dpu.name, "clock": settings.clock},
        evaluation=evaluation,
        notes=ImageSet.read(out / "validation.json").notes,
        tuning=Finetuning.read(out) if settings.finetune else None,
        rows={titles[name]: result for name, result in evaluation.results.items()},
        losses=sorted(((name, exact[name] - rounded[name]) for name in exact), key=lambda pair: -pair[1]),
        layers=sorted(next(iter(series.values())), key=lambda layer: layer.snr_db),
        layers_plot=layers_plot(series),
        pictures=_pictures(settings, model),
        threshold=DEFAULT_SCORE,
        fit=fit,
        fit_plot=fit and fit_plot(fit),
        trained=_trained(settings) if settings.data else None,
    )


def write_fit_report(settings: Settings, fit: Fit) -> str:
    return render("fit.html", title=_title(settings), fit=fit, fit_plot=fit_plot(fit))


def _trained(settings: Settings) -> dict[str, Any]:
    training, sheet = Training.read(settings.out), (settings.out / "trained/augmented.jpg").read_bytes()
    return {
        "run": training,
        "data": Data.read(settings.out),
        "plot": training_plot(training),
        "sheet": data_url(sheet, "jpeg"),
    }


def _title(settings: Settings) -> str:
    return "The built-in demo" if is_demo(settings) else settings.subject


def _pictures(settings: Settings, model: Model) -> list[tuple[str, str]]:
    """Spread evenly over the images in which either model finds something."""
    photos, decoder = ImageSet.read(settings.out / "validation.json").photos, Decoder(model.description)
    with np.load(settings.out / "evaluation_boxes.npz") as stored:
        sure = {name: Found.from_rows(stored[name]).confident for name in ("float", "int8")}
    indices = np.unique(np.concatenate([boxes.images for boxes in sure.values()])).tolist() or [0]
    pictures = []
    for index in indices[:: max(len(indices) // _PICTURES, 1)][:_PICTURES]:
        found = {name: decoder.detections(boxes.on(index)) for name, boxes in sure.items()}
        pictures.append(
            (photos[index].path.name, data_url(as_jpeg(side_by_side(photos[index].pixels(), found, 480), 85), "jpeg"))
        )
    return pictures
