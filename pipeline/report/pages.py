"""report.html and fit.html: each one file, with its pictures inside it and no script."""

import shlex
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.board.model.detections import Detection
from yolo2dpu.board.model.drawing import as_jpeg
from yolo2dpu.calibration.diagnostics import layer_statistics
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dpu.speed import compiled_ms
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts import loaders as built
from yolo2dpu.pipeline.artifacts.schemas import FORMS, Data, Evaluation, Fit, Quantization, Training
from yolo2dpu.pipeline.artifacts.stages import IMAGES_FOR_STATISTICS, Calibration, Finetuning
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.mistakes import mistakes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.size_search import subject_of
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.report import plots, tables
from yolo2dpu.pipeline.report.pictures import panels
from yolo2dpu.pipeline.report.verdict import summarize
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, as_text
from yolo2dpu.pipeline.sources import is_demo, model_source

_PICTURES = 4
_CONFUSED_CLASSES = 12


def write_report(settings: Settings, target: Path) -> None:
    report = _Report(settings)
    (target / "report.html").write_text(report.page(), "utf-8", errors="replace")
    (target / "report").mkdir()
    for name, table in report.tables.items():
        (target / f"report/{name}.csv").write_bytes(table.as_csv())


def write_fit_report(settings: Settings, fit: Fit) -> str:
    return render("fit.html", title=_title(settings), fit=fit, fit_plot=plots.fit_plot(fit))


def _title(settings: Settings) -> str:
    return "The built-in demo" if is_demo(settings) else without_folders(settings.subject, settings)


class _Report:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._out, self._model = settings, settings.out, built.load_to_quantize(settings)
        self._evaluation, self._sample = Evaluation.read(self._out), ImageSet.read(self._out / "validation.json")
        with np.load(self._out / "evaluation_boxes.npz") as stored:
            self._found = {name: Found.from_rows(stored[name]) for name in ("float", "int8")}
        self._threshold = self._evaluation.results["int8"].best_score or DEFAULT_SCORE
        self.tables: dict[str, tables.Table] = {}

    def page(self) -> str:
        settings, out, dpu = self._settings, self._out, built.chosen_dpu(self._settings)
        milliseconds = compiled_ms(built.load_quantized(out).graph, dpu, settings.clock)
        fit = Fit.read(out) if (out / Fit.FILE).exists() else None
        if fit and fit.subject != subject_of(settings):
            fit = None  # of another model, DPU, recipe or set of images
        return render(
            "report.html",
            title=_title(settings),
            without_folders=partial(without_folders, settings=settings),
            model=self._model,
            summary=summarize(self._evaluation, milliseconds),
            sizes=Quantization.read(out),
            timing={"ms": milliseconds, "dpu": dpu.name, "clock": settings.clock},
            evaluation=self._evaluation,
            notes=self._sample.notes,
            tuning=Finetuning.read(out) if settings.finetune else None,
            layers_plot=self._accuracy_and_layers(),
            threshold=self._threshold,
            usual_threshold=DEFAULT_SCORE,
            fit=fit,
            fit_plot=fit and plots.fit_plot(fit),
            trained=self._training() if settings.data else None,
            origins=dict(self._origins()),
            tables=self.tables,
            **self._mistakes(),
        )

    def _accuracy_and_layers(self) -> str:
        """Returns the plot."""
        model, calibration, results = self._model, Calibration.read(self._out), self._evaluation.results
        plain, method = round_to_nearest(model.graph, calibration.plain_positions), f"plain {calibration.method}"
        images = built.calibration_images(self._out, model.preprocessor, IMAGES_FOR_STATISTICS)
        series = {"refined": calibration.layers} if calibration.layers else {}
        series[method] = layer_statistics(model.graph, plain, images)
        last_step = "fine-tuned" if self._settings.finetune else "refined" if calibration.adjusted_weights else method
        titles = FORMS | {"plain": f"int8, {method}", "untuned": "int8, refined", "int8": f"int8, {last_step}"}
        titled = {titles[name]: result for name, result in results.items()}
        self.tables["accuracy"] = tables.accuracy(titled, self._evaluation.labelled)
        self.tables["layers"] = tables.layers(next(iter(series.values())))
        if self._evaluation.labelled:
            self.tables["classes"] = tables.classes(titled, results["float"], results["int8"])
        return plots.layers_plot(series)

    def _mistakes(self) -> dict[str, Any]:
        """Without labels, the float model's boxes stand in for the true ones."""
        sample, classes = self._sample, self._model.classes
        sure = self._found["int8"][self._found["int8"].scores >= self._threshold]
        if not sample.categories:
            stand_in = CocoEvaluator.from_detections(self._found["float"], len(sample.entries), classes)
            errors = mistakes(sure, stand_in).by_image if stand_in else np.zeros((len(sample.entries), 2), int)
            return {"curves_plot": None, "confusion": None, "pictures": list(self._pictures(errors))}
        labels = CocoEvaluator.from_labels(sample, classes)
        curves, wrong = {name: labels.score(found).curve for name, found in self._found.items()}, mistakes(sure, labels)
        self.tables |= {
            "thresholds": tables.thresholds(curves),
            "confusion": tables.confusion(wrong, labels.categories),
        }
        return {
            "curves_plot": plots.curves_plot(curves),
            "confusion": tables.confusion(wrong, labels.categories, _CONFUSED_CLASSES),
            "pictures": list(self._pictures(wrong.by_image, labels)),
        }

    def _pictures(self, errors: np.ndarray, labels: CocoEvaluator | None = None) -> Iterator[dict[str, Any]]:
        """The worst, and then one with boxes and as few mistakes as any."""
        if not self._settings.photographs:
            return
        totals = errors.sum(axis=1)
        sure = {name: found[found.scores >= self._threshold] for name, found in self._found.items()}
        worst = np.argsort(-totals, kind="stable")[: min(_PICTURES, np.count_nonzero(totals))].tolist()
        best = int(np.lexsort((-np.bincount(sure["int8"].images, minlength=len(totals)), totals))[0])
        for index in dict.fromkeys([*worst, best]):
            found = {name: list(boxes.on(index, self._model.classes)) for name, boxes in sure.items()}
            found = {"true": _true_boxes(labels, index, self._model)} | found if labels else found
            drawn = panels(self._sample.photos[index].pixels(), found, 420, unscored={"true"})
            yield {
                "name": self._sample.photos[index].path.name,
                "missed": errors[index, 0],
                "wrong": errors[index, 1],
                "panels": {name: plots.data_url(as_jpeg(panel, 80), "jpeg") for name, panel in drawn.items()},
            }

    def _training(self) -> dict[str, Any]:
        training, data = Training.read(self._out), Data.read(self._out)
        self.tables |= {"data": tables.data_set(data), "training": tables.epochs(training)}
        views = self._out / "trained/augmented.jpg"
        sheet = plots.data_url(views.read_bytes(), "jpeg") if self._settings.photographs and views.exists() else None
        return {"run": training, "notes": data.notes, "plot": plots.training_plot(training), "sheet": sheet}

    def _origins(self) -> Iterator[tuple[str, str]]:
        settings, calibration = self._settings, built.calibration_set(self._out)
        files = {} if is_demo(settings) else model_source(settings).files() | {"dcf": settings.dcf}
        for title, path in files.items():
            yield from [(title, f"{path} (SHA-256 {sha256_of(path)[:12]})")] if path else []
        yield "calibration", f"{len(calibration.entries)} images from {calibration.source}"
        yield (
            "validation",
            ", ".join(
                filter(None, [f"{len(self._sample.entries)} images from {self._sample.source}", self._sample.about])
            ),
        )
        given = settings.as_plain(without=NOT_ABOUT_RESULTS)
        yield (
            "settings",
            shlex.join(f"{name}={as_text(value)}" for name, value in settings if name in given) or "the defaults",
        )
        yield "version", f"yolo2dpu {version('yolo2dpu')}"


def _true_boxes(labels: CocoEvaluator, image: int, model: Model) -> list[Detection]:
    """Those that are scored, in the colours of the model's classes."""
    truth, boxes = labels.truth, []
    for index in np.flatnonzero((truth.images == image) & ~truth.ignored):
        if (category := truth.categories[index]) in labels.category_of:
            label, corners = (
                labels.category_of.index(category),
                (*truth.origins[index], *truth.origins[index] + truth.sides[index]),
            )
            boxes.append(Detection(model.classes[label], label, 1, corners))
    return boxes
