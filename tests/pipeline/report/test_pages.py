"""The report, in a real browser."""

import csv
import json
import re
import shutil
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib.resources import files
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest

import yolo2dpu
from support import sets
from support.browser import chromium, layout_faults, opened, table_text
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.scenes import CLASSES
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Caveat, Evaluation
from yolo2dpu.pipeline.artifacts.schemas.training import Data, Epoch, Training
from yolo2dpu.pipeline.report.warnings import page_warnings
from yolo2dpu.pipeline.settings import Settings

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")
NAMES = ["<script>document.title='x'</script>", '=SUM("b") & $c^$', "007"]
WIDTHS = 1280, 390, 320


@pytest.fixture(scope="module")
def part(demo):
    """Twelve of the demo's scenes with markup in their names. One lacks a label, and one has a label too many."""
    examples = sets.examples_of(ImageSet.read(demo["out"] / "validation.json").entries[:12], prefix='<b>"holiday')
    examples[3][2].pop()
    examples[5][2].extend([(CLASSES[2], 1, 1, 20, 20), (CLASSES[2], 30, 1, 20, 20)])
    return examples


@pytest.fixture(scope="module")
def report(part, tmp_path_factory):
    """A function that labels those pictures, with classes numbered by `order` or not at all, and opens their report.

    The model is the demo's, with markup and formulas in every name. All lies in a folder with a person's name.
    """
    folder = tmp_path_factory.mktemp("odd")
    pictures = folder.with_name(f"{folder.name} of Someone") / "My Pictures/val"
    sets.save(pictures, part)
    (pictures / "broken.png").write_bytes(b"no picture")
    (folder / "models").mkdir()
    shutil.copy(DEMO, folder / "models/<i>.cfg")
    (folder / "odd.names").write_text("\n".join(NAMES))
    model = {"model": "models/<i>.cfg", "weights": DEMO.with_suffix(".weights"), "names": "odd.names"}

    def build(order, **settings):
        for label_file in pictures.glob("*.txt"):
            label_file.unlink()
        if order:
            sets.yolo(pictures, part, order)
        with chdir(folder), redirect_stdout(StringIO()) as printed, redirect_stderr(StringIO()) as warned:
            yolo2dpu.build("report", **model, calib=pictures, val=pictures, **settings)
        out = shutil.copytree(folder / "out", tmp_path_factory.mktemp("report") / "out")
        page = opened(browser, out / "report.html")
        for summary in page.locator("summary").all():
            summary.click()
        return SimpleNamespace(
            out=out,
            page=page,
            printed=printed.getvalue(),
            warned=warned.getvalue(),
            evaluation=json.loads((out / "evaluation.json").read_text()),
        )

    with chromium() as browser:
        yield build


@pytest.fixture(scope="module")
def good(report):
    """The report on the right labels. It is the first, so its warnings are those of every task."""
    return report(CLASSES)


def stored(built, name):
    """The rows of one of a report's CSV files."""
    with (built.out / f"report/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def shown(built, name):
    """The rows of a table on the page, each as its cells by their titles, by its first cell."""
    header, *rows = table_text(built.page, f"[data-csv={name}]")
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def points(fraction):
    return f"{100 * fraction:.2f}"


def total(rows, title):
    return sum(float(row[title]) for row in rows.values())


# The layout


@pytest.mark.parametrize("width", WIDTHS)
def test_nothing_is_cut_off_and_rows_keep_their_names(good, width):
    assert not layout_faults(good.page, width)


def test_some_table_does_scroll_on_a_phone_and_none_on_a_laptop(good):
    for width, scrolls in (390, True), (1280, False):
        good.page.set_viewport_size({"width": width, "height": 800})
        extra = good.page.locator(".scroll").evaluate_all("all => all.map(it => it.scrollWidth - it.clientWidth)")
        assert any(extra) == scrolls


def test_every_link_leads_to_a_heading(good):
    targets = good.page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert targets
    assert all(good.page.locator(f"h2{target}").count() == 1 for target in targets)


def test_the_report_prints_on_a_few_pages(good):
    assert good.page.pdf().count(b"/Type /Page\n") in range(2, 8)


def test_the_heading_is_the_models_name_alone(good):
    assert good.page.inner_text("h1") == "<i>.cfg"


# The figures


def test_every_table_on_the_page_equals_its_csv_file(good):
    def value(text):
        return float(text) if re.fullmatch(r"-?[\d.]+", text) else text

    names = good.page.locator("[data-csv]").evaluate_all("all => all.map(table => table.dataset.csv)")
    assert set(names) == {"accuracy", "sizes", "classes", "stages", "layer_times", "layers"}
    for name, selector in [*((name, f"[data-csv={name}]") for name in names), ("confusion", ".matrix")]:
        blank = "0" if name == "confusion" else ""
        on_page = [[value(cell or blank) for cell in row] for row in table_text(good.page, selector)]
        assert on_page == [[value(cell.removeprefix("'")) for cell in row] for row in stored(good, name)]


def test_the_accuracy_is_that_of_evaluation_json(good):
    rows = shown(good, "accuracy")
    for title, form in ("float", "float"), ("int8, refined", "int8"):
        result = good.evaluation[form]
        assert rows[title]["AP"] == points(result["ap"])
        assert rows[title]["AP50"] == points(result["ap50"])
        assert rows[title]["boxes"] == str(result["boxes"])
    int8 = good.evaluation["int8"]
    figures = [int8["loss"], *int8["loss_interval"], int8["agreement"]]
    assert [rows["int8, refined"][title] for title in ("loss", "loss from", "loss to", "agreement")] == [
        *map(points, figures)
    ]
    assert good.page.inner_text("#ap-interval") == " to ".join(map(points, int8["ap_interval"]))


def test_the_headline_figures_are_those_of_evaluation_json(good):
    int8 = good.evaluation["int8"]
    assert good.page.inner_text("#ap") == f"{100 * int8['ap']:.1f}"
    assert good.page.inner_text("#recall") == f"{int8['recall']:.0%}"
    assert good.page.inner_text("#precision") == f"{int8['precision']:.0%}"
    assert f"score={int8['best_score']:g}" in good.page.inner_text(".figures")


def test_the_verdict_is_that_of_evaluation_json(good):
    verdict = good.evaluation["verdict"]
    assert good.page.get_attribute(".verdict", "class") == f"verdict {verdict['tone']}"
    assert verdict["tone"] != "bad"
    for sentence in verdict["headline"], verdict["text"], verdict.get("next_step", ""):
        assert sentence in good.page.inner_text(".verdict")


def test_ap_by_size_is_that_of_evaluation_json_with_the_counts_of_the_labels(good, part):
    areas = [width * height for _, _, boxes in part for *_, width, height in boxes]
    counts = Counter("small" if area < 32**2 else "medium" if area <= 96**2 else "large" for area in areas)
    rows = {title.split()[0]: row for title, row in shown(good, "sizes").items()}
    assert {size: int(row["objects"]) for size, row in rows.items()} == counts
    for size, row in rows.items():
        assert row["AP, float"] == points(good.evaluation["float"]["by_size"][size])
        assert row["AP, int8, refined"] == points(good.evaluation["int8"]["by_size"][size])


def test_ap_by_class_is_that_of_evaluation_json_with_the_counts_of_the_labels(good, part):
    counts = Counter(NAMES[CLASSES.index(label)] for _, _, boxes in part for label, *_ in boxes)
    rows = shown(good, "classes")
    assert {name: int(row["objects"]) for name, row in rows.items()} == counts
    assert next(iter(rows)) == NAMES[2]  # whose two further labels are missed
    for name, row in rows.items():
        assert row["AP, float"] == points(good.evaluation["float"]["per_class"][name])
        assert row["AP, int8, refined"] == points(good.evaluation["int8"]["per_class"][name])


def test_the_counts_by_class_give_the_precision_and_recall_of_pycocotools(good):
    rows = shown(good, "classes")
    found = total(rows, "found")
    assert found / total(rows, "objects") == pytest.approx(good.evaluation["int8"]["recall"])
    assert found / (found + total(rows, "false boxes")) == pytest.approx(good.evaluation["int8"]["precision"])
    assert sum(map(int, good.page.locator(".matrix .right").all_inner_texts())) == found


def test_a_csv_file_has_every_picture_with_the_worst_first(good, part):
    header, *rows = stored(good, "pictures")
    assert {row[0]: int(row[1]) for row in rows} == {f"'{name}.png": len(boxes) for name, _, boxes in part}
    mistakes = [int(missed) + int(wrong) for *_, missed, wrong in rows]
    assert mistakes == sorted(mistakes, reverse=True)
    for column, title in enumerate(header[1:], 1):
        assert sum(int(row[column]) for row in rows) == total(shown(good, "classes"), title)
    name, _, found, missed, wrong = rows[0]
    caption = good.page.inner_text(".case p")
    assert caption.startswith(f"{name[1:]}, in int8: {found} found, {missed} missed, {wrong} false")


def test_the_layers_times_add_up_to_the_dpus_which_is_that_of_compile(good, demo):
    stated = good.page.inner_text("#dpu-ms")
    assert f"{total(shown(good, 'layer_times'), 'estimated ms'):.2f}" == stated
    assert shown(good, "stages")["DPU: running the network"]["estimated ms"] == stated
    compiled = json.loads((demo["out"] / "compile/compile.json").read_text())
    assert f"{compiled['cycles'] / 150e3:.2f}" == stated
    slowest = max(compiled["nodes"], key=lambda node: node["cycles"])
    name, row = next(iter(shown(good, "layer_times").items()))
    assert re.sub(r"\W", "_", name) == slowest["name"]
    assert float(row["estimated ms"]) == pytest.approx(slowest["cycles"] / 150e3, abs=0.01)


# The warnings


def test_what_the_terminal_warned_of_is_on_the_first_screen(good):
    warnings = re.findall(r"^warning: (.*?\.)(?: |$)", good.warned, re.MULTILINE)  # their first sentences
    assert any("broken.png" in warning for warning in warnings)
    assert any("calibration images are few" in warning for warning in warnings)
    for warning in warnings:
        assert re.sub(r"/.*/My Pictures/", "", warning) in good.page.inner_text(".warnings")
    good.page.set_viewport_size({"width": 1280, "height": 720})
    good.page.evaluate("scrollTo(0, 0)")
    assert good.page.locator(".warnings").bounding_box()["y"] < 400


def test_the_warnings_of_the_model_the_data_the_training_and_the_scoring_are_all_gathered(good, tmp_path):
    out = shutil.copytree(good.out, tmp_path / "out")
    (out / "data").mkdir()
    (out / "trained").mkdir()
    Data(classes=[], splits={}, notes=["few boxes"]).write(out)
    best = Epoch(epoch=1, seconds=1, loss=1, ap=0.05, ap50=0.1)
    run = {"start": "", "size": (1, 1), "unfrozen": 1, "history": [best], "box_sides": [], "notes": []}
    Training(best=best, warnings=["cut short"], **run).write(out)
    evaluation = Evaluation.read(out)
    evaluation.warnings = [Caveat(about="scoring", text="a class is left out"), Caveat(about="board", text="threshold")]
    warnings = page_warnings(Settings(data="set", out=out), SimpleNamespace(warnings=["odd masks"]), evaluation)
    assert list(warnings.items())[:5] == [
        ("odd masks", "Model"),
        ("a class is left out", "Scoring"),
        ("threshold", "The board's results"),
        ("few boxes", "Data"),
        ("cut short", "Training"),
    ]
    assert any("AP50 of only 10" in text for text in warnings)


# Users' text and privacy


def test_the_users_text_stays_text_on_the_page(good):
    assert not good.page.query_selector("script, i")
    text = good.page.inner_text("body")
    for each in "<i>.cfg", '<b>"', yolo2dpu.__version__, "calib=val", *NAMES:
        assert each in text


def test_the_users_text_stays_text_in_a_spreadsheet(good):
    assert {row[0] for row in stored(good, "classes")} == {"class", *(f"'{name}" for name in NAMES)}


def test_the_page_and_its_files_have_no_absolute_path(good):
    for path in good.out / "report.html", *good.out.glob("report/*"):
        words = re.sub(r'"data:[^"]*"', "", path.read_text())
        for folder in "Someone", "My Pictures", str(DEMO.parent):
            assert folder not in words


def test_the_report_has_photographs_and_the_task_says_how_to_leave_them_out(good):
    assert good.page.query_selector(".case img")
    assert "photographs=no" in good.printed
    assert "AP50" in good.printed


# Other reports


def test_without_labels_there_is_no_ap_and_the_page_says_why(good, report):
    built = report(None)
    assert "No labels were read" in built.page.inner_text("body")
    assert not built.page.query_selector("#ap, .matrix")
    assert built.page.inner_text("#agreement") == f"{built.evaluation['int8']['agreement']:.0%}"
    assert not layout_faults(built.page, 390)


@pytest.fixture(scope="module")
def shifted(good, report):
    """A report without photographs, on labels whose classes are in another order."""
    return report([*CLASSES[1:], CLASSES[0]], photographs="no")


def test_classes_in_the_wrong_order_give_a_bad_verdict_that_names_the_setting(shifted):
    assert "bad" in shifted.page.get_attribute(".verdict", "class")
    assert "names=" in shifted.page.inner_text(".verdict")
    assert "names=" not in shifted.page.inner_text(".warnings")  # as the terminal's last warning repeats the verdict
    assert "names=" in shifted.printed + shifted.warned


def test_classes_in_the_wrong_order_show_as_confusions(shifted):
    assert f"{NAMES[0]} for {NAMES[1]} (" in shifted.page.inner_text("body")
    right, wrong = (shifted.page.locator(f".matrix .{kind}").all_inner_texts() for kind in ("right", "wrong"))
    assert sum(map(int, wrong)) > 5 * sum(map(int, right))


def test_the_photographs_can_be_left_out(shifted):
    assert "data:image/jpeg" not in shifted.page.content()
    assert "holiday" not in shifted.page.content()


def test_a_tiled_model_shows_its_grid_and_what_that_costs(good, report):
    built = report(CLASSES, tiles="2x1", refine="no", val_count=4)
    assert built.page.locator(".tiles rect").count() == 2
    assert "2x1 tiles, and so takes 2 runs" in built.page.inner_text("#tiles")
    stated = built.page.inner_text("#dpu-ms")
    assert float(stated) == pytest.approx(2 * float(good.page.inner_text("#dpu-ms")), abs=0.02)
    assert f"{total(shown(built, 'layer_times'), 'estimated ms'):.2f}" == stated
    assert not layout_faults(built.page, 390)
