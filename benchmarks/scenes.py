"""What the benchmarks of the board's runtime share: a package, two scenes, and the DPU's answers to them."""

import json
import shutil
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from sys import stderr

import cv2
import numpy as np
from harness import DATA, IMAGES, WORK, model_settings

import yolo2dpu
from yolo2dpu.board.model.decoder import Decoder
from yolo2dpu.network.model import Model
from yolo2dpu.network.simulator import Fixed, Simulator
from yolo2dpu.pipeline.artifacts.loaders import load_quantized
from yolo2dpu.pipeline.deployment.archives import runtime_files

SCENES = "plain", "crowd"
_CROWDED = 20  # how many of the validation images, by their labels, are tried as the crowd
_JPEG_BYTES_PER_PIXEL = 58_000 / (640 * 480)  # a webcam's


def built(name: str) -> Path:
    """The output folder, with a package, of a reference model. `name` may be such a folder already."""
    with redirect_stdout(stderr):
        return Path(name) if Path(name).is_dir() else yolo2dpu.build("package", **model_settings(name))


def staged_package(out: Path, size: tuple[int, int]) -> Path:
    """A copy of an output folder's package with this checkout's runtime, in the folder for frames of that size."""
    package = WORK / "runtime" / "{}-{}x{}".format(out.name, *size) / "package"
    shutil.copytree(out / "package", package, dirs_exist_ok=True)
    for member, path in runtime_files().items():  # an output folder may be older than this checkout
        (package / member).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, package / member)
    return package


def staged(name: str, size: tuple[int, int]) -> Path:
    """A folder with a model's package/ and a folder for each scene. `name` is a reference model or an output folder.

    A scene has its frame of that size as bgr.npy, yuyv.npy and frame.jpg, and the DPU's outputs as `answer`.
    """
    out = built(name)
    folder = staged_package(out, size).parent
    model = load_quantized(out)
    if not (folder / "crowd/answer").exists():
        _write_scene(folder / "plain", model, cv2.resize(cv2.imread(str(DATA / "dog.jpg")), size))
        _write_scene(folder / "crowd", model, _crowd(model, size))
    return folder


def plug_camera(root: Path, scene: Path, fourcc: str, compiler: str) -> dict[str, str]:
    """Make a stand-in camera under `root` that shows a scene 30 times a second, and return its environment."""
    from support.camera import Cameras, Mode, build_driver

    yuyv = np.load(scene / "yuyv.npy")
    picture = yuyv.tobytes() if fourcc == "YUYV" else (scene / "frame.jpg").read_bytes()
    cameras = Cameras(root, build_driver(root, compiler))
    cameras.plug(0, [Mode(fourcc, (yuyv.shape[1], yuyv.shape[0]), [picture])])
    return cameras.env


def _outputs(model: Model, frame: np.ndarray) -> list[Fixed]:
    return list(Simulator(model.graph)(model.preprocessor.preprocess(frame)[None]))


def _crowd(model: Model, size: tuple[int, int]) -> np.ndarray:
    """Of the validation images with the most objects, the one that gives the model the most boxes before NMS."""
    labels = json.loads(IMAGES["labels"].read_text())
    names = {image["id"]: image["file_name"] for image in labels["images"]}
    counts = Counter(box["image_id"] for box in labels["annotations"])
    frames = [cv2.resize(cv2.imread(str(IMAGES["val"] / names[id])), size) for id, _ in counts.most_common(_CROWDED)]

    def candidates(frame: np.ndarray) -> int:
        outputs = _outputs(model, frame)
        scales = [2.0**-output.position for output in outputs]
        return len(Decoder(model.description).unsuppressed([output.integers[0] for output in outputs], scales))

    return max(frames, key=candidates)


def _write_scene(folder: Path, model: Model, frame: np.ndarray) -> None:
    folder.mkdir(exist_ok=True)
    np.save(folder / "bgr.npy", frame)
    np.save(folder / "yuyv.npy", cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_YUYV))
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422]
    jpegs = [cv2.imencode(".jpg", frame, [*sampling, cv2.IMWRITE_JPEG_QUALITY, quality])[1] for quality in range(101)]
    wanted = _JPEG_BYTES_PER_PIXEL * frame.shape[0] * frame.shape[1]
    min(jpegs, key=lambda jpeg: abs(len(jpeg) - wanted)).tofile(folder / "frame.jpg")
    by_name = dict(zip(model.graph.outputs, _outputs(model, frame), strict=True))
    in_running_order = [by_name[layer.name] for layer in model.graph.layers if layer.name in by_name]  # as in the ELF
    (folder / "answer").write_bytes(b"".join(output.integers.tobytes() for output in in_running_order))
