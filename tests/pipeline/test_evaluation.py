import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import replace
from html.parser import HTMLParser
from importlib.resources import files
from pathlib import Path

import distributed
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yolo2dpu
from support import command, program
from yolo2dpu import UserError
from yolo2dpu.common._checkpoints import Checkpoints
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.pipeline._evaluation.found import Found
from yolo2dpu.pipeline._evaluation.pieces import run_pieces
from yolo2dpu.pipeline._evaluation.scoring import Yardstick
from yolo2dpu.pipeline._evaluation.summary import summarize

CLASSES = ["disc", "box", "triangle"]


def evaluation(out="out"):
    return json.loads(Path(out, "evaluation.json").read_text())


@pytest.fixture
def scored(demo):
    sample = ImageSet.read(demo["out"] / "validation.json")
    found = {name: Found.from_rows(rows) for name, rows in np.load(demo["out"] / "evaluation_boxes.npz").items()}
    return sample, Yardstick.from_labels(sample, CLASSES), found


def test_a_real_boards_results_score_as_pycocotools_scores_them(data):
    labels, results = (
        data / "coco/annotations" / name for name in ("instances_val2017.json", "pynq_z2_board_detections.json")
    )
    yolo2dpu.build("evaluate", val=data / "coco/val2017", labels=labels, detections=results)
    truth = COCO(labels)
    peer = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    board = evaluation()["board"]
    assert [board["ap"], board["ap50"]] == pytest.approx(peer.stats[:2], abs=1e-3)  # ties fall by image order
    assert round(100 * board["ap"], 1) == 26.1


def test_plain_min_diffs_on_the_real_tiny(data):
    coco = data / "coco"
    settings = {
        "calib": coco / "train2017",
        "val": coco / "val2017",
        "labels": coco / "annotations/instances_val2017.json",
    }
    yolo2dpu.build(
        "evaluate",
        model=data / "models/yolov3-tiny/yolov3-tiny.cfg",
        refine="no",
        calib_count=16,
        val_count=64,
        **settings,
    )
    exact, rounded = evaluation()["float"]["ap"], evaluation()["int8"]["ap"]
    assert 0.17 < exact < 0.3 and 0.7 * exact < rounded < 0.95 * exact  # on all 446 images, 0.189 and 0.157


def test_the_bootstrap_counts_images_as_pycocotools_would_count_copies(scored):
    sample, labels, found = scored
    score = labels.score(found["plain"])
    assert score.resampled_ap(np.ones(60, int)) == pytest.approx(score.ap)
    copies = ImageSet("", sample.entries[:20] + sample.entries[:10], sample.categories, [])
    boxes = found["float"]
    twice = Found.of([boxes.on(image) for image in (*range(20), *range(10))])
    expected = Yardstick.from_labels(copies, CLASSES).score(twice).ap
    assert labels.score(boxes).resampled_ap(np.repeat([2, 1, 0], [10, 10, 40])) == pytest.approx(expected)


def _shrunk(boxes):
    return replace(boxes, corners=boxes.corners + np.hstack([boxes.sides, -boxes.sides]) / 4)


@pytest.mark.parametrize(
    ("in_float", "in_int8", "culprit", "hint"),
    [
        (lambda boxes: boxes[:0], lambda boxes: boxes[:0], "float model", "finds nothing"),
        (_shrunk, _shrunk, "float model", "anchors"),
        (
            lambda boxes: replace(boxes, classes=(boxes.classes + 1) % 3),
            lambda boxes: boxes,
            "float model",
            "order of the names",
        ),
        (lambda boxes: boxes, lambda boxes: boxes[:0], "quantization", "Calibrate"),
    ],
)
def test_why_there_are_no_boxes(scored, in_float, in_int8, culprit, hint):
    sample, labels, found = scored
    forms = {"float": in_float(found["float"]), "int8": in_int8(found["int8"])}
    verdict = summarize(forms, sample, CLASSES, labels).verdict
    assert verdict.culprit == culprit and hint in verdict.text


def test_the_report_in_a_browser_keeps_users_text_as_text(demo, tmp_path):
    demo_cfg = Path(files("yolo2dpu.demo") / "demo.cfg")
    names = ["<script>document.title='x'</script>", 'a "b" & $c^$', "-d"]
    Path("odd.names").write_text("\n".join(names))
    shutil.copy(demo_cfg, "<i>.cfg")
    Path("val").mkdir()
    for entry in ImageSet.read(demo["out"] / "validation.json").entries[:6]:
        shutil.copy(entry.photo.path, f'val/<b>"{entry.image_id}.png')
        rows = (
            f"{CLASSES.index(label)} {(x + w / 2) / 256} {(y + h / 2) / 192} {w / 256} {h / 192}\n"
            for label, x, y, w, h, _ in entry.boxes
        )
        Path(f'val/<b>"{entry.image_id}.txt').write_text("".join(rows))
    settings = {
        "model": "<i>.cfg",
        "weights": demo_cfg.with_suffix(".weights"),
        "names": "odd.names",
        "calib": "val",
        "refine": "no",
    }
    yolo2dpu.build("report", **settings)
    assert "val=" in Path("out/report.html").read_text() and evaluation()["int8"]["agreement"] > 0.4
    yolo2dpu.build("report", val="val", **settings)
    assert not re.search(r'(src|href)="(?!data:)', Path("out/report.html").read_text())
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    page = subprocess.run(
        [program("chromium"), *flags, "--dump-dom", (tmp_path / "out/report.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(page.stdout)
    assert {"<i>.cfg", '<b>"0.png', "95% interval", "conv2d_1/convolution", *names} <= set(texts)
    assert "script" not in tags and "i" not in tags and tags.count("img") > 2


def test_finished_pieces_are_not_done_again(tmp_path):
    done = []

    def work(fail_at, piece):
        if piece == fail_at:
            raise KeyboardInterrupt
        done.append(piece)
        return {"square": np.array(piece**2)}

    pieces = {str(number): lambda number=number: number for number in range(5)}
    with pytest.raises(KeyboardInterrupt):
        run_pieces(work, 3, pieces, "", Checkpoints(tmp_path))
    assert [result["square"] for result in run_pieces(work, None, pieces, "", Checkpoints(tmp_path))] == [
        0,
        1,
        4,
        9,
        16,
    ]
    assert done == [0, 1, 2, 3, 4]


def test_a_cluster_that_loses_a_worker_gives_the_same_result(demo):
    shutil.copytree(demo["out"], "out")
    settings = demo | {"out": "out", "val_count": 160}
    yolo2dpu.build("evaluate", **settings)
    expected = Path("out/evaluation.json").read_bytes()
    Path("out/evaluation.json").unlink()
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=0, scheduler_port=0, **local) as cluster:
        address = cluster.scheduler_address
        flags = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = [
            subprocess.Popen(command("dask", "worker", address, f"--name=worker{n}", *flags), stderr=subprocess.DEVNULL)
            for n in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=60)
            task = subprocess.Popen(
                command(
                    "yolo2dpu",
                    "evaluate",
                    f"scheduler={address}",
                    *(f"{key}={value}" for key, value in settings.items()),
                )
            )

            def busy():
                return [state.name for state in list(cluster.scheduler.workers.values()) if state.processing]

            while not (len(list(Path("out/.yolo2dpu").glob("resume/evaluate/*/*.npz"))) >= 3 and (victims := busy())):
                assert task.poll() is None
                time.sleep(0.01)
            workers[int(victims[0][-1])].kill()
            assert task.wait(300) == 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert Path("out/evaluation.json").read_bytes() == expected
    Path("out/evaluation.json").unlink()
    with pytest.raises(UserError, match="no Dask scheduler answers"):
        yolo2dpu.build("evaluate", scheduler="nonsense://127.0.0.1:1", **settings)


def test_from_python(demo):
    entry = ImageSet.read(demo["out"] / "validation.json").entries[0]
    for quantized in True, False:
        best = yolo2dpu.load(demo["out"], quantized=quantized).detect(entry.photo.path)[0]
        assert any(box.label == best.label and abs(box.left - best.box[0]) < 8 for box in entry.boxes)
    with pytest.raises(UserError, match=r"quantize\.json does not exist"):
        yolo2dpu.load("nowhere")
