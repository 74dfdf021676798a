"""report.html: one file, with its pictures inside it and no script."""

import shlex
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.calibration.diagnostics import layer_statistics
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.calibration.smooth import smooth_originals
from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dpu.checks import find_problems
from yolo2dpu.dpu.description import why_unserved
from yolo2dpu.dpu.speed import compiled_cycles
from yolo2dpu.pipeline.artifacts import loaders
from yolo2dpu.pipeline.artifacts.schemas.evaluation import FORMS, SHAPE_TITLES, Evaluation
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.artifacts.schemas.training import Data, Training
from yolo2dpu.pipeline.artifacts.stages import IMAGES_FOR_STATISTICS, Calibration, Finetuning
from yolo2dpu.pipeline.evaluation.box_rows import from_arrays
from yolo2dpu.pipeline.evaluation.mistakes import Mistakes, find_mistakes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.shape_scoring import shape_evaluator_from_labels
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rates import BoardRates, cpu_work
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.report import plots, tables
from yolo2dpu.pipeline.report.fit_page import fit_section
from yolo2dpu.pipeline.report.gallery import gallery
from yolo2dpu.pipeline.report.verdict import summarize
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, as_text
from yolo2dpu.pipeline.sources import is_demo, model_source

_CONFUSED_CLASSES = 12  # on the page. The CSV file has them all


def write_report(settings: Settings, target: Path) -> None:
    """Write report.html about the output folder into `target`, and its tables as report/*.csv."""
    sections = _Report(settings).sections()
    values = {name: value for section in sections for name, value in section.values.items()}
    all_tables = {name: table for section in sections for name, table in section.tables.items()}
    page = render("report.html", tables=all_tables, **values)
    (target / "report.html").write_text(page, "utf-8", errors="replace")
    (target / "report").mkdir()
    for name, table in all_tables.items():
        (target / f"report/{name}.csv").write_bytes(table.as_csv())


def _title(settings: Settings) -> str:
    return "The built-in demo" if is_demo(settings) else without_folders(settings.subject, settings)


class _Section(NamedTuple):
    """What one part of the report gives to the template."""

    values: dict[str, Any]  # by their names in report.html.j2
    tables: dict[str, tables.Table]  # by the names of their CSV files


class _Report:
    """Reads an evaluated output folder, and makes each section of its report."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._out = settings.out
        self._model = loaders.load_to_quantize(settings)
        self._evaluation = Evaluation.read(self._out)
        self._sample = ImageSet.read(self._out / "validation.json")
        self._calibration = Calibration.read(self._out)
        self._plain_method = f"plain {self._calibration.method}"

    def sections(self) -> list[_Section]:
        """All the sections. One that does not apply gives None for its values."""
        speed = self._speed()
        overview = self._overview(speed.values["speed"], will_compile=speed.values["timing"] is not None)
        return [overview, self._accuracy(), speed, self._mistakes(), self._training(), self._layers(), self._search()]

    def _overview(self, speed: str, will_compile: bool) -> _Section:
        """The title, the verdict with the sentence `speed` in it, the model's size, and what it was made from."""
        settings = self._settings
        values = {
            "title": _title(settings),
            "without_folders": partial(without_folders, settings=settings),
            "model": self._model,
            "summary": summarize(self._evaluation, speed, will_compile),
            "sizes": Quantization.read(self._out),
            "origins": self._origins(),
        }
        return _Section(values, {})

    def _speed(self) -> _Section:
        """The whole board's frame rate and each stage's time, or a sentence that the model will not compile."""
        dpu = loaders.chosen_dpu(self._settings)
        model = loaders.load_quantized(self._out)
        if why_unserved(dpu, has_other_compiler=True) or find_problems(model.graph, dpu):
            speed = f"It will not compile for the {dpu.name}, and so has no frame rate. `compile` says why."
            return _Section({"speed": speed, "timing": None}, {})
        rates = BoardRates(self._settings)
        work = cpu_work(model)
        cycles = compiled_cycles(model.graph, dpu)
        values = {
            "speed": f"The whole board should reach {rates.phrase(work, cycles)}.",
            "timing": {"dpu": dpu.name, "clock": self._settings.clock, "basis": rates.basis(work, cycles)},
        }
        return _Section(values, {"stages": tables.stages(rates.stages(work, cycles))})

    def _origins(self) -> dict[str, str]:
        """The files, images, settings and version that the model was made from, each under its title."""
        settings = self._settings
        files = {} if is_demo(settings) else model_source(settings).files() | {"dcf": settings.dcf}
        origins = {title: f"{path} (SHA-256 {sha256_of(path)[:12]})" for title, path in files.items() if path}
        calibration = loaders.calibration_set(self._out)
        origins["calibration"] = f"{len(calibration.entries)} images from {calibration.source}"
        origins["validation"] = f"{len(self._sample.entries)} images from {self._sample.source}"
        if self._sample.about:
            origins["validation"] += f", {self._sample.about}"
        given = settings.as_plain(without=(*NOT_ABOUT_RESULTS, "webhook"))
        typed = shlex.join(f"{name}={as_text(value)}" for name, value in settings if name in given)
        origins["settings"] = typed or "the defaults"
        origins["version"] = f"yolo2dpu {version('yolo2dpu')}"
        return origins

    def _accuracy(self) -> _Section:
        """The figures of each form of the model, in all and by class, and what fine-tuning gained."""
        if self._settings.finetune:
            last_step = "fine-tuned"
        elif self._calibration.adjusted_weights:
            last_step = "refined"
        else:
            last_step = self._plain_method
        int8_titles = {"plain": f"int8, {self._plain_method}", "untuned": "int8, refined", "int8": f"int8, {last_step}"}
        titles = FORMS | int8_titles
        results = self._evaluation.results
        by_title = {titles[form]: result for form, result in results.items()}
        its_tables = {"accuracy": tables.accuracy(by_title, self._evaluation.labelled)}
        if self._evaluation.labelled:
            its_tables["classes"] = tables.classes(by_title, results["float"], results["int8"])
        kind = self._evaluation.shape_kind
        if kind:
            shapes = self._evaluation.shapes
            shapes_by_title = {titles[form]: scores for form, scores in shapes.items()}
            its_tables[kind] = tables.shape_accuracy(shapes_by_title, self._evaluation.has_labelled_shapes)
            if self._evaluation.has_labelled_shapes:
                its_tables[f"{kind}_classes"] = tables.classes(shapes_by_title, shapes["float"], shapes["int8"])
        values = {
            "evaluation": self._evaluation,
            "shapes": SHAPE_TITLES[kind] if kind else None,
            "usual_threshold": DEFAULT_SCORE,
            "notes": self._sample.notes,
            "tuning": Finetuning.read(self._out) if self._settings.finetune else None,
        }
        return _Section(values, its_tables)

    def _mistakes(self) -> _Section:
        """Precision against recall, and the int8 model's confusion matrix and worst pictures at its best threshold.

        Without labels there are only the pictures, and the float model's boxes stand in for the true ones.
        """
        sample = self._sample
        threshold = self._evaluation.results["int8"].best_score or DEFAULT_SCORE
        with np.load(self._out / "evaluation_boxes.npz") as stored:
            found = {form: from_arrays(form, stored, self._model.classes) for form in ("float", "int8")}
        shown = {form: boxes[boxes.scores >= threshold] for form, boxes in found.items()}
        values: dict[str, Any] = {"threshold": threshold, "threshold_plots": None, "confusion": None, "pictures": []}
        its_tables = {}
        if sample.categories:
            evaluator = CocoEvaluator.from_labels(sample, self._model.classes)
            mistakes = find_mistakes(shown["int8"], evaluator)
            curves = {form: evaluator.score(boxes).precision_recall for form, boxes in found.items()}
            its_tables["thresholds"] = tables.thresholds(curves)
            its_tables["confusion"] = tables.confusion(mistakes, evaluator.categories)
            values["threshold_plots"] = plots.threshold_plots(curves)
            values["confusion"] = tables.confusion(mistakes, evaluator.categories, _CONFUSED_CLASSES)
            if with_shapes := shape_evaluator_from_labels(evaluator, sample, found["float"]):
                # Objects without a shape are drawn too, since their boxes count among the mistakes.
                evaluator = replace(evaluator, truth=with_shapes.truth.replace(ignored=evaluator.truth.ignored))
            truth = evaluator.scored_truth(self._model.classes)
        else:
            stand_in = CocoEvaluator.from_detections(found["float"], len(sample.entries))
            mistakes = find_mistakes(shown["int8"], stand_in) if stand_in else Mistakes.none(len(sample.entries))
            truth = None
        if self._settings.photographs:
            values["pictures"] = gallery(sample.photos, truth, shown, mistakes)
        return _Section(values, its_tables)

    def _training(self) -> _Section:
        """The data set, the progress by epoch and some augmented pictures, for a model that was trained on data=."""
        if not self._settings.data:
            return _Section({"trained": None}, {})
        training = Training.read(self._out)
        data = Data.read(self._out)
        augmented = self._out / "trained/augmented.jpg"
        shows_sheet = self._settings.photographs and augmented.exists()
        trained = {
            "run": training,
            "notes": data.notes,
            "plots": plots.training_plots(training),
            "sheet": plots.data_url(augmented.read_bytes(), "jpeg") if shows_sheet else None,
        }
        return _Section({"trained": trained}, {"data": tables.data_set(data), "training": tables.epochs(training)})

    def _layers(self) -> _Section:
        """Each layer's noise and clipping. The plot shows plain rounding too, and the table only the model as kept."""
        graph = self._model.graph
        images = loaders.calibration_images(self._out, self._model.preprocessor, IMAGES_FOR_STATISTICS)
        refined = self._calibration.layers
        # Both series are held against the network that refinement aimed at.
        smooth = smooth_originals(graph) if refined and not self._settings.prune else None
        plain = layer_statistics(graph, round_to_nearest(graph, self._calibration.plain_positions), images, smooth)
        series = {"refined": refined, self._plain_method: plain} if refined else {self._plain_method: plain}
        return _Section({"layers_plot": plots.layers_plot(series)}, {"layers": tables.layers(refined or plain)})

    def _search(self) -> _Section:
        """The result of `fit`, if it is about this model."""
        return _Section(fit_section(self._settings), {})
