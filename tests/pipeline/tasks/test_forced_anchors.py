"""A package that was forced past anchors in grid cells carries that fact with it."""

import json
import shutil
from pathlib import Path

import pytest

import yolo2dpu
from yolo2dpu import UserError

IN_GRID_CELLS = "2,2,3,3,1,1,2,2,1,1,2,2"
IN_PIXELS = "20,20,30,30,10,10,40,40,50,50,60,60"


def forced_faults(model, anchors):
    yolo2dpu.build("package", model=model, anchors=anchors, calib="photos", refine="no", force="yes")
    return json.loads(Path("out/package/manifest.json").read_text())["checks"]["forced"]


@pytest.mark.parametrize("model", ["frozen.pb", "quantize_results/deploy_model.pb"])
def test_the_manifest_and_the_readme_call_it_wrong(demo, small, model):
    assert forced_faults(demo["out"] / model, IN_GRID_CELLS) == ["its anchors seem to be in grid cells, not pixels"]
    assert "IT IS KNOWN TO BE WRONG" in Path("out/package/README.txt").read_text()


def test_force_alone_does_not_make_a_package_wrong(demo, small):
    assert forced_faults(demo["out"] / "frozen.pb", IN_PIXELS) == []


def test_deploying_the_archive_alone_stops(demo, small):
    forced_faults(demo["out"] / "frozen.pb", IN_GRID_CELLS)
    Path("alone").mkdir()
    shutil.copy("out/package.tar.gz", "alone")
    with pytest.raises(UserError, match="known to be wrong: its anchors seem to be in grid cells"):
        yolo2dpu.build("deploy", out="alone", host="board", ssh="false")  # which could connect to nothing
