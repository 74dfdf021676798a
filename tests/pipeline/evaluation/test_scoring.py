import json
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import distributed
import numpy as np
import pytest

import yolo2dpu
from support import command
from yolo2dpu import UserError
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.pipeline.evaluation.found import Found
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator
from yolo2dpu.pipeline.evaluation.shards import map_shards
from yolo2dpu.pipeline.evaluation.summary import summarize

CLASSES = ["disc", "box", "triangle"]


def evaluation(out="out"):
    return json.loads(Path(out, "evaluation.json").read_text())


@pytest.fixture
def scored(demo):
    sample = ImageSet.read(demo["out"] / "validation.json")
    found = {name: Found.from_rows(rows) for name, rows in np.load(demo["out"] / "evaluation_boxes.npz").items()}
    return sample, CocoEvaluator.from_labels(sample, CLASSES), found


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
    expected = CocoEvaluator.from_labels(copies, CLASSES).score(twice).ap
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


def test_finished_pieces_are_not_done_again(tmp_path):
    done = []

    def work(fail_at, piece):
        if piece == fail_at:
            raise KeyboardInterrupt
        done.append(piece)
        return {"square": np.array(piece**2)}

    pieces = {str(number): lambda number=number: number for number in range(5)}
    with pytest.raises(KeyboardInterrupt):
        map_shards(work, 3, pieces, "", Checkpoints(tmp_path))
    assert [result["square"] for result in map_shards(work, None, pieces, "", Checkpoints(tmp_path))] == [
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
