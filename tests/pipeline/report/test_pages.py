"""The report, in a real browser."""

import csv
import re
import shutil
from contextlib import chdir, redirect_stdout
from importlib.resources import files
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

import yolo2dpu
from support import program, sets
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.datasets.scenes import CLASSES

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")
NAMES = ["<script>document.title='x'</script>", '=SUM("b") & $c^$', "007"]


@pytest.fixture(scope="module")
def visit():
    """A function that opens a page, checks that it loads cleanly and fits a wide and a narrow window, and gives it."""
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=[*flags, "--disable-component-update", "--disable-sync"]
        )

        def opened(address):
            page = browser.new_page()
            complaints = []
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", complaints.append)
            page.goto(address, wait_until="domcontentloaded")
            page.wait_for_function("document.images.length && [...document.images].every(image => image.naturalWidth)")
            for width in 1280, 360:
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert not complaints
            return page

        yield opened


@pytest.fixture(scope="module")
def odd_build(demo, tmp_path_factory):
    """The demo's model, quantized on 12 unlabelled pictures, with markup and formulas in every name."""
    folder = tmp_path_factory.mktemp("odd")
    part = sets.examples_of(ImageSet.read(demo["out"] / "validation.json").entries[:12], prefix='<b>"')
    settings = {"model": "<i>.cfg", "weights": DEMO.with_suffix(".weights"), "names": "odd.names", "calib": "val"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("odd.names").write_text("\n".join(NAMES))
        shutil.copy(DEMO, "<i>.cfg")
        sets.save("val", part)
        yolo2dpu.build("quantize", **settings)
    return SimpleNamespace(folder=folder, part=part, settings=settings)


@pytest.fixture
def report(odd_build, visit, monkeypatch):
    """A function that labels those pictures, with classes numbered by `order` or not at all, and opens their report."""
    monkeypatch.chdir(odd_build.folder)  # a copy would be calibrated again, for its other paths

    def opened(order):
        for label_file in Path("val").glob("*.txt"):
            label_file.unlink()
        if order:
            sets.yolo("val", odd_build.part, order)
        out = yolo2dpu.build("report", **odd_build.settings, val="val")
        page = visit((out / "report.html").absolute().as_uri())
        assert not re.search(r'(src|href)="(?!data:)', page.content())
        assert not page.query_selector("script, i")
        return page

    return opened


def test_without_labels_the_verdict_says_that_accuracy_is_unknown(report):
    assert "no labels were read" in report(None).inner_text(".verdict")


def test_a_good_models_verdict_gives_its_best_threshold(report):
    page = report(CLASSES)
    assert "bad" not in page.get_attribute(".verdict", "class")
    assert f"score={yolo2dpu.figures()['int8'].best_score:g}, the best" in page.inner_text(".verdict")


def test_the_users_text_stays_text_on_the_page(report):
    text = report(CLASSES).inner_text("body")
    for each in "<i>.cfg", '<b>"', yolo2dpu.__version__, "calib=val", *NAMES:
        assert each in text


def test_the_users_text_stays_text_in_a_spreadsheet(report):
    report(CLASSES)
    with Path("out/report/classes.csv").open(encoding="utf-8-sig") as file:
        assert {row[0] for row in csv.reader(file)} == {"class", *(f"'{name}" for name in NAMES)}


def test_the_report_prints_on_a_few_pages(report):
    assert report(CLASSES).pdf().count(b"/Type /Page\n") in range(2, 8)


def test_classes_in_the_wrong_order_give_a_bad_verdict_and_show_in_the_matrix(report):
    page = report(["box", "triangle", "disc"])
    assert "bad" in page.get_attribute(".verdict", "class")
    assert "order of the names" in page.inner_text(".verdict")
    assert page.query_selector(".matrix .wrong")


@pytest.fixture(scope="module")
def private_build(demo, tmp_path_factory):
    """A report on pictures in a folder with a person's name: its folder, settings and page, and what was printed."""
    folder = tmp_path_factory.mktemp("private")
    pictures = folder.with_name(f"{folder.name} of Someone") / "My Pictures/val"
    part = sets.examples_of(ImageSet.read(demo["out"] / "validation.json").entries[:6], prefix="holiday")
    sets.save(pictures, part)
    sets.yolo(pictures, part, CLASSES)
    (pictures / "broken.png").write_bytes(b"no picture")
    settings = {"model": DEMO, "calib": pictures, "val": pictures, "refine": "no"}
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        yolo2dpu.build("report", **settings)
    page = (folder / "out/report.html").read_text()
    return SimpleNamespace(folder=folder, settings=settings, page=page, printed=printed.getvalue())


def test_the_report_has_no_absolute_path(private_build):
    words = re.sub(r'"data:[^"]*"', "", private_build.page)
    assert "Someone" not in words
    assert "My Pictures" not in words
    assert str(DEMO.parent) not in words
    assert "calib=val" in words


def test_the_report_has_photographs_and_the_task_says_how_to_leave_them_out(private_build):
    assert "holiday" in private_build.page
    assert "data:image/jpeg" in private_build.page
    assert "photographs=no" in private_build.printed
    assert "AP50" in private_build.printed


def test_the_photographs_can_be_left_out(private_build, monkeypatch):
    monkeypatch.chdir(private_build.folder)
    yolo2dpu.build("report", **private_build.settings, photographs="no")
    page = Path("out/report.html").read_text()
    assert "data:image/jpeg" not in page
    assert "holiday" not in page
