"""Fixtures that tests in several folders share."""

import os

# Tests run side by side, and the idle threads of numpy's BLAS would spin on each other's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import gc
import shlex
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import yolo2dpu
from support import HERE, ROOT, need
from support.models import everything, like_yolov5, write_model, write_photos
from yolo2dpu.common.machine import collect_garbage_rarely

# A shell starts background jobs with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

collect_garbage_rarely()  # as the command line does. `_collected` makes up for it

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("YOLO2DPU_FUZZ", "seeded"))


@pytest.fixture(scope="module", autouse=True)
def _collected():
    """Before each file's tests, garbage is collected, and what is left, such as TensorFlow, is not searched again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _cached_compiler(tmp_path_factory):
    """The rehearsals share one build of the board's C. The tests of that build name a compiler of their own."""
    with pytest.MonkeyPatch.context() as patch:
        if "CC" not in os.environ:
            patch.setenv("CC", shlex.quote(str(HERE / "cc")))
            patch.setenv("YOLO2DPU_TEST_CC_CACHE", str(tmp_path_factory.mktemp("cc")))
        yield


@pytest.fixture(scope="module")
def quick_pruning():
    """Pruning augments its images to 64, which are enough for narrow layers, and not to the usual hundreds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("yolo2dpu.calibration.pruning._SPECTRUM_IMAGES", 64)
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of reference data: real models, programs and photographs."""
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
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    chosen = {"calib_count": 32, "val_count": 60, "out": shared / "demo"}
    yolo2dpu.build("package", "evaluate", **chosen)
    return chosen


@pytest.fixture(scope="session")
def two_programs(tmp_path_factory):
    """The output folder of a tiny model whose package has a fast and a cautious program, with its boxes in detect/."""
    folder = tmp_path_factory.mktemp("two_programs")
    write_photos(folder / "photos", 4, (16, 16, 3))
    settings = {"calib": folder / "photos", "images": folder / "photos/0.png", "refine": "no", "out": folder / "out"}
    return yolo2dpu.build("package", "detect", model=write_model(folder, like_yolov5()), score=0.2, **settings)


@pytest.fixture
def small(tmp_path):
    """Settings for a tiny model with every kind of layer, and a folder of pictures."""
    write_photos("photos", 10, (36, 48, 3))
    return {"model": write_model(tmp_path, everything()).name, "calib": "photos", "refine": "no"}


@pytest.fixture
def server(monkeypatch):
    """A download server on loopback. `answers` has, for each path, what to send in turn: bytes, a status, or None.

    None breaks off in the middle of a file.
    """
    state = SimpleNamespace(answers={}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            queue = state.answers.get(self.path, [404])
            answer = queue.pop(0) if len(queue) > 1 else queue[0]
            if isinstance(answer, int):
                return self.send_error(answer)
            self.send_response(200)
            self.send_header("Content-Length", 1000 if answer is None else len(answer))
            self.end_headers()
            return self.wfile.write(answer or b"half")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        monkeypatch.setenv("YOLO2DPU_MIRROR", f"http://127.0.0.1:{http.server_port}")
        yield state
        http.shutdown()
