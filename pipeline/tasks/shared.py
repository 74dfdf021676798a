"""What several tasks need to know from the settings."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas import Compilation, DetectionsJson, Quantization
from yolo2dpu.pipeline.deployment.remote_settings import remote_of
from yolo2dpu.pipeline.deployment.ssh import connection_to
from yolo2dpu.pipeline.engine.stamps import digest_of
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.settings import PIXEL_SETTINGS, Settings
from yolo2dpu.pipeline.sources import deploy_model_path, is_demo, model_source

if TYPE_CHECKING:
    from yolo2dpu.datasets.images import Photo

READING_SETTINGS = (
    "size",
    "input_nodes",
    "output_nodes",
    "anchors",
    "masks",
    "family",
    "resize",
    "padding",
    *PIXEL_SETTINGS,
)
DEFAULT_IMAGES = 8  # of the calibration images, for a task that was given no images=
_VIDEO_FRAMES = 32


def float_task(settings: Settings) -> str:
    return "prune" if settings.prune else "freeze"


def float_numbers(settings: Settings) -> str:
    """The float model that is quantized, without its class names."""
    return "prune:pruned/model.npz" if settings.prune else "freeze:model.npz"


def integers_task(settings: Settings) -> str:
    return "finetune" if settings.finetune else "calibrate"


def quantized_tasks(settings: Settings) -> list[str]:
    """The tasks behind the model that is compiled, and behind the picture that it is tried on."""
    if deploy_model_path(settings):
        return ["dataset"] if settings.calib else []
    return ["freeze", "dataset", "quantize"]


def deploy_model_files(settings: Settings) -> dict[str, Path | None]:
    return model_source(settings).files() if deploy_model_path(settings) else {}


def require_anchors(settings: Settings) -> None:
    source = model_source(settings)
    if not (source.cfg or settings.anchors or source.may_hold_heads):
        raise UserError(
            f"{settings.model} has no anchors, so its boxes cannot be decoded. "
            f"Add cfg= with the Darknet cfg that it was made from, or anchors=."
        )


def board_alone(settings: Settings) -> bool:
    """A board's results on the user's own images have nothing to do with the demo."""
    return bool(settings.detections and settings.val and is_demo(settings))


def check_board_settings(settings: Settings, task: str) -> None:
    if settings.host is None:
        raise UserError(f"{task} needs the board's address. Add host=root@192.168.2.99, for example.")
    connection_to(settings.ssh, settings.host)
    remote_of(settings.remote, settings.name)


def elf_name(settings: Settings) -> str:
    return f"dpu_{settings.name}.elf"


def package_manifest(out: Path) -> dict[str, Any]:
    return read_json(out / "package/manifest.json", Quantization.NEWEST)


def require_elf(manifest: Mapping[str, Any], out: Path) -> None:
    if (name := f"dpu_{manifest['kernel']}.elf") not in manifest["files"]:
        raise UserError(
            f"the package has no {name}, so it could not run. "
            f"Remove compiler=dnnc, or see {out / 'compile/README.txt'} and add elf=."
        )


def warn_of_faulty_elf(settings: Settings) -> None:
    """Warn of a doubt about the ELF. `compile` has stopped, or warned, at a certain fault."""
    compilation = Compilation.read(settings.out)
    if compilation.fault and not compilation.is_wrong:
        warn(compilation.fault)


def image_inputs(settings: Settings) -> list[Path | str]:
    from yolo2dpu.datasets.labels.layout import find_layout

    paths = find_layout(Path(settings.images), "all").pictures if settings.images else []
    return [*paths, *map(Path, paths)]


def examples_digest(out: Path) -> str:
    """Of the pictures and boxes that a training learns from and is judged by, wherever they lie and in any order."""
    parts = [read_json(out / f"data/{name}.json") for name in ("train", "valid")]
    examples = [sorted({digest_of([image["sha256"], image["boxes"]]) for image in part["images"]}) for part in parts]
    return digest_of([parts[0]["categories"], examples])


def listed(boxes: DetectionsJson) -> str:
    names = ", ".join(f"{box['label']} {box['score']:.2f}" for box in boxes[:6])
    return f" ({names})" if boxes else ""


def names_under_one_root(paths: Sequence[Path]) -> list[str]:
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    return [os.path.relpath(path, root) for path in paths]


def chosen_photos(job: Job, most: int | None, default: int) -> "list[Photo]":
    from yolo2dpu.datasets.image_set import ImageSet
    from yolo2dpu.datasets.labels.layout import find_layout
    from yolo2dpu.datasets.sampling import first_readable, with_videos_as_frames

    if job.settings.images is None:
        return ImageSet.read(job.out / "dataset.json").photos[:default]
    layout = find_layout(Path(job.settings.images), "all")
    paths, _ = with_videos_as_frames(layout.pictures, _VIDEO_FRAMES, job.scratch)
    sample = first_readable(paths, most or len(paths), job.settings.images)
    for note in layout.notes + sample.notes:
        warn(note)
    return sample.photos
