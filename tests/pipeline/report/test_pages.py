"""The report's figures against pycocotools, and the report and the live view in a real browser."""

import csv
import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yolo2dpu
from support import command, program, run, sets
from support.board import ON_THE_EMULATOR, PYTHON
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.pipeline.evaluation.board_results import read_board_results
from yolo2dpu.pipeline.evaluation.mistakes import mistakes
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

DEMO = Path(files("yolo2dpu.demo") / "demo.cfg")
NAMES = ["<script>document.title='x'</script>", '=SUM("b") & $c^$', "007"]


def test_the_curves_and_the_best_threshold_are_those_of_pycocotools_matches(data):
    labels, results = (
        data / "coco/annotations" / name for name in ("instances_val2017.json", "pynq_z2_board_detections.json")
    )
    out = yolo2dpu.build("evaluate", val=data / "coco/val2017", labels=labels, detections=results)
    truth = COCO(labels)
    peer = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    peer.params.areaRng = peer.params.areaRng[:1]
    peer.evaluate(), peer.accumulate()
    images = list(filter(None, peer.evalImgs))
    scores = np.concatenate([each["dtScores"] for each in images])
    hit, ignored = (np.concatenate([each[key][0] for each in images]) > 0 for key in ("dtMatches", "dtIgnore"))
    objects = sum((each["gtIgnore"] == 0).sum() for each in images)

    def at(threshold):
        kept = hit[(scores >= threshold) & ~ignored]
        return kept.mean(), kept.sum() / objects

    sample = ImageSet.read(out / "validation.json")
    yardstick = CocoEvaluator.from_labels(sample, classes := list(sample.categories.values()))
    curve = yardstick.score(found := read_board_results(results, sample, classes)).curve
    np.testing.assert_allclose(np.column_stack(curve[1:]), list(map(at, curve.scores)), atol=1e-3)
    board = yolo2dpu.figures(out)["board"]
    assert (board.precision, board.recall) == pytest.approx(at(board.best_score), abs=1e-3)
    assert (
        1 / sum(np.reciprocal(at(board.best_score)))
        >= max(1 / sum(np.reciprocal(at(n / 100))) for n in range(1, 100)) - 1e-4
    )
    confusion = mistakes(found[found.scores >= board.best_score], yardstick).confusion
    assert sum(count for (true, said), count in confusion.items() if true == said) == pytest.approx(
        board.recall * objects, abs=1
    )
    assert sum(count for (true, _), count in confusion.items() if true is not None) == objects
    precision = peer.eval["precision"][:, :, :, 0, -1]
    assert board.ap == pytest.approx(precision[precision >= 0].mean(), abs=1e-3)  # ties fall by image order
    assert round(100 * board.ap, 1) == 26.1


@pytest.fixture(scope="module")
def visit():
    """Opens a page wide and then narrow, and gives it narrow."""
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=[*flags, "--disable-component-update", "--disable-sync"]
        )

        def opened(address):
            page, complaints = browser.new_page(), []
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


def test_the_report_follows_its_figures_and_keeps_users_text_as_text(demo, visit, tmp_path):
    Path("odd.names").write_text("\n".join(NAMES))
    shutil.copy(DEMO, "<i>.cfg")
    entries = ImageSet.read(demo["out"] / "validation.json").entries[:12]
    part = [(f'<b>"{each.image_id}', each.photo.pixels(), [box[:5] for box in each.boxes]) for each in entries]
    sets.save("val", part)
    settings = {"model": "<i>.cfg", "weights": DEMO.with_suffix(".weights"), "names": "odd.names", "calib": "val"}

    def verdict(order):
        if order:
            sets.yolo("val", part, order)
        yolo2dpu.build("report", **settings, val="val")
        page = visit((tmp_path / "out/report.html").as_uri())
        assert not re.search(r'(src|href)="(?!data:)', page.content()) and not page.query_selector("script, i")
        return page, page.get_attribute(".verdict", "class"), page.inner_text(".verdict")

    assert "no labels were read" in verdict(None)[2]
    page, tone, text = verdict(["disc", "box", "triangle"])
    assert "bad" not in tone and f"score={yolo2dpu.figures()['int8'].best_score:g}, the best" in text
    assert all(
        each in page.inner_text("body") for each in ("<i>.cfg", '<b>"', yolo2dpu.__version__, "calib=val", *NAMES)
    )
    assert page.pdf().count(b"/Type /Page\n") in range(2, 8)
    with Path("out/report/classes.csv").open(encoding="utf-8-sig") as file:
        assert {row[0] for row in csv.reader(file)} == {"class", *(f"'{name}" for name in NAMES)}
    page, tone, text = verdict(["box", "triangle", "disc"])
    assert "bad" in tone and "order of the names" in text and page.query_selector(".matrix .wrong")


def test_the_live_view(demo, visit):
    command = [PYTHON, "-B", demo["out"] / "package/run.py", "detect", demo["out"] / "validation", "--serve", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=ON_THE_EMULATOR) as board:
        try:
            page = visit(re.search(r"http://\S+", board.stderr.readline())[0])
            assert page.inner_text("p").endswith("validation")
        finally:
            board.terminate()


def test_the_report_has_no_absolute_path_and_can_leave_the_photographs_out(demo, tmp_path):
    private = tmp_path.with_name(f"{tmp_path.name} of Someone") / "My Pictures"
    entries = ImageSet.read(demo["out"] / "validation.json").entries[:6]
    part = [(f"holiday{each.image_id}", each.photo.pixels(), [box[:5] for box in each.boxes]) for each in entries]
    sets.save(private / "val", part)
    sets.yolo(private / "val", part, ["disc", "box", "triangle"])
    (private / "val/broken.png").write_bytes(b"no picture")
    settings = {"model": DEMO, "calib": private / "val", "val": private / "val", "refine": "no"}
    said = run(command("yolo2dpu", "report", *(f"{name}={value}" for name, value in settings.items()))).stdout
    page = Path("out/report.html").read_text()
    words = re.sub(r'"data:[^"]*"', "", page)
    assert "Someone" not in words and "My Pictures" not in words and str(DEMO.parent) not in words
    assert "calib=val" in words and "holiday" in words and "data:image/jpeg" in page
    assert "photographs=no" in said and "AP50" in said
    yolo2dpu.build("report", **settings, photographs="no")
    page = Path("out/report.html").read_text()
    assert "data:image/jpeg" not in page and "holiday" not in page
