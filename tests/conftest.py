import os

# Tests run side by side, and the idle threads of numpy's BLAS would spin on each other's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import signal
from pathlib import Path

import cv2
import pytest
from hypothesis import HealthCheck, settings

import yolo2dpu
from support import ROOT, need
from support.models import everything, pictures, write_model

# A shell starts background jobs with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("YOLO2DPU_FUZZ", "seeded"))


@pytest.fixture(scope="session")
def data():
    folder = (ROOT / os.environ.get("YOLO2DPU_DATA", "../shared/data")).resolve()
    need(folder.is_dir(), f"the reference data is not at {folder}; set YOLO2DPU_DATA", "data")
    return folder


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has its own folder and cache, and any download that it has not arranged stays on loopback."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLO2DPU_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("YOLO2DPU_MIRROR", "unset://no-server")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's settings, built as far as the package. Parallel workers share the one folder."""
    base = tmp_path_factory.getbasetemp()
    out = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "demo"
    chosen = {"calib_count": 32, "val_count": 60, "out": out}
    yolo2dpu.build("package", "evaluate", **chosen)
    return chosen


@pytest.fixture
def small(tmp_path):
    """Settings for a tiny model with every kind of layer, and a folder of pictures."""
    Path("photos").mkdir()
    for index, picture in enumerate(pictures(10, (36, 48, 3))):
        cv2.imwrite(f"photos/{index}.png", picture)
    return {"model": write_model(tmp_path, everything()).name, "calib": "photos", "refine": "no"}
