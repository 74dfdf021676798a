"""report.html: one file, with its pictures inside it and no script."""

import os
import shlex
from functools import partial
from importlib.metadata import version
from pathlib import Path

from yolo2dpu.board.model.decoder import DEFAULT_SCORE
from yolo2dpu.calibration.diagnostics import layer_statistics
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.network.rewrites.piecewise import with_smooth_activations
from yolo2dpu.pipeline.artifacts import loaders
from yolo2dpu.pipeline.artifacts.schemas.evaluation import FORMS, SHAPE_TITLES, Evaluation
from yolo2dpu.pipeline.artifacts.schemas.quantization import Quantization
from yolo2dpu.pipeline.artifacts.schemas.training import Data, Training
from yolo2dpu.pipeline.artifacts.stages import IMAGES_FOR_STATISTICS, Calibration, Finetuning
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.report import plots, tables
from yolo2dpu.pipeline.report.failures import failures_section
from yolo2dpu.pipeline.report.fit_page import fit_section
from yolo2dpu.pipeline.report.section import Section
from yolo2dpu.pipeline.report.speed import speed_section
from yolo2dpu.pipeline.report.verdict import summarize
from yolo2dpu.pipeline.report.warnings import page_warnings
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, as_text
from yolo2dpu.pipeline.sources import is_demo, model_source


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
    """The page's heading: the model and any data that it is trained on, by their own names with no folder."""
    if is_demo(settings):
        return "The built-in demo"
    paths = {"model": settings.model, "data": settings.data}
    names = {name: os.path.basename(os.path.abspath(path)) for name, path in paths.items() if path}
    return settings.model_copy(update=names).subject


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

    def sections(self) -> list[Section]:
        """All the sections."""
        settings = self._settings
        speed = speed_section(settings)
        return [
            self._overview(speed.values["speed"], will_compile=speed.values["timing"] is not None),
            self._accuracy(),
            failures_section(settings, self._model, self._sample, self._evaluation, self._form_titles()),
            speed,
            self._training(),
            Section(fit_section(settings), {}),
            self._layers(),
        ]

    def _overview(self, speed: str, will_compile: bool) -> Section:
        """The title, the verdict with the sentence `speed` in it, the warnings, and what the model was made from."""
        settings = self._settings
        values = {
            "title": _title(settings),
            "without_folders": partial(without_folders, settings=settings),
            "model": self._model,
            "summary": summarize(self._evaluation, speed, will_compile),
            "warnings": page_warnings(settings, self._model, self._evaluation),
            "origins": self._origins(),
        }
        return Section(values, {})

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
        preprocessor = self._model.preprocessor
        origins["input"] = f"{preprocessor.width}x{preprocessor.height}, by {preprocessor.resize}"
        sizes = Quantization.read(self._out)
        origins["size"] = f"{sizes.float_bytes / 1e6:.2f} MB in float, {sizes.int8_bytes / 1e6:.2f} MB in int8"
        given = settings.as_plain(without=(*NOT_ABOUT_RESULTS, "webhook"))
        typed = shlex.join(f"{name}={as_text(value)}" for name, value in settings if name in given)
        origins["settings"] = typed or "the defaults"
        origins["version"] = f"yolo2dpu {version('yolo2dpu')}"
        return origins

    def _form_titles(self) -> dict[str, str]:
        """The title of each form of the model. Those in int8 are named by the last step that made them."""
        if self._settings.finetune:
            last_step = "fine-tuned"
        elif self._calibration.adjusted_weights:
            last_step = "refined"
        else:
            last_step = self._plain_method
        int8_titles = {"plain": f"int8, {self._plain_method}", "untuned": "int8, refined", "int8": f"int8, {last_step}"}
        return FORMS | int8_titles

    def _accuracy(self) -> Section:
        """The figures of each form of the model, in all and by size, and what fine-tuning gained."""
        titles = self._form_titles()
        results = self._evaluation.results
        by_title = {titles[form]: result for form, result in results.items()}
        its_tables = {"accuracy": tables.accuracy(by_title, self._evaluation.labelled)}
        if self._evaluation.labelled:
            its_tables["sizes"] = tables.sizes(by_title, self._evaluation.objects_by_size)
        kind = self._evaluation.shape_kind
        if kind:
            shapes = self._evaluation.shapes
            shapes_by_title = {titles[form]: scores for form, scores in shapes.items()}
            its_tables[kind] = tables.shape_accuracy(shapes_by_title, self._evaluation.has_labelled_shapes)
        values = {
            "evaluation": self._evaluation,
            "shapes": SHAPE_TITLES[kind] if kind else None,
            "int8_title": titles["int8"],
            "usual_threshold": DEFAULT_SCORE,
            "tuning": Finetuning.read(self._out) if self._settings.finetune else None,
        }
        return Section(values, its_tables)

    def _training(self) -> Section:
        """The data set, the progress by epoch and some augmented pictures, for a model that was trained on data=."""
        if not self._settings.data:
            return Section({"trained": None}, {})
        training = Training.read(self._out)
        data = Data.read(self._out)
        augmented = self._out / "trained/augmented.jpg"
        shows_sheet = self._settings.photographs and augmented.exists()
        trained = {
            "run": training,
            "plots": plots.training_plots(training),
            "sheet": plots.data_url(augmented.read_bytes(), "jpeg") if shows_sheet else None,
        }
        return Section({"trained": trained}, {"data": tables.data_set(data), "training": tables.epochs(training)})

    def _layers(self) -> Section:
        """Each layer's noise and clipping. The plots show plain rounding too, and the table only the model as kept."""
        graph = self._model.graph
        images = loaders.calibration_inputs(self._settings, self._model, IMAGES_FOR_STATISTICS)
        refined = self._calibration.layers
        # Both series are held against the network that refinement aimed at.
        teacher = with_smooth_activations(graph) if refined and not self._settings.prune else graph
        plain = layer_statistics(teacher, round_to_nearest(graph, self._calibration.plain_positions), images)
        series = {"refined": refined, self._plain_method: plain} if refined else {self._plain_method: plain}
        return Section({"layer_plots": plots.layer_plots(series)}, {"layers": tables.layers(refined or plain)})
