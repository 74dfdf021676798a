"""The board package: runtime, model, a sample with the simulator's answers, and a manifest of them all."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from yolo2dpu.board.device.supervisor import TASKS
from yolo2dpu.board.limits import TENSOR_BYTES
from yolo2dpu.board.model.description import DESCRIPTION_VERSION
from yolo2dpu.board.model.drawing import as_jpeg
from yolo2dpu.board.model.tiling import tile_count
from yolo2dpu.board.package import CAUTIOUS, FAST, MANIFEST
from yolo2dpu.board.rates import workload_of
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of, write_json
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.datasets.scenes import CALIBRATION, scene
from yolo2dpu.dpu.checks import memory_bytes
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.kernel import Kernel, boundary_nodes
from yolo2dpu.network.formats.darknet.official import COCO_NAMES
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.simulator import Fixed, Simulator
from yolo2dpu.pipeline.artifacts.board_files import elf_name
from yolo2dpu.pipeline.artifacts.loaders import as_input
from yolo2dpu.pipeline.artifacts.schemas.compilation import Checks, Compilation
from yolo2dpu.pipeline.counting import counting_json
from yolo2dpu.pipeline.deployment.app import is_executable, packed_app
from yolo2dpu.pipeline.deployment.archives import runtime_files
from yolo2dpu.pipeline.deployment.debug_files import layer_files, probe_files
from yolo2dpu.pipeline.fonts import package_files
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rates import about_tiles
from yolo2dpu.pipeline.regions import parse_lines, parse_zones
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.settings import Settings

# The category ids of COCO's 80 classes, which have gaps.
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


class _Program(NamedTuple):
    """An ELF that goes into a package, with its modelled cycles."""

    file: str  # its name in compile/ and in the package
    cycles: int
    kernel: Kernel | None  # none if it is not there yet, or cannot be read


def write_package(
    folder: Path, model: Model, settings: Settings, out: Path, design: Mapping[str, Path], checks: Checks
) -> None:
    """Write into `folder` all that a board needs to run a quantized model, and the manifest that lists it.

    The ELFs are those that `compile` left in the output folder `out`. With none, the package cannot run yet.
    `design` has the files of a bitstream, if there is one, by their names in the package.
    """
    frame_bytes = tile_count(model.tiling) * workload_of(model.description).tensor_bytes
    fix = "The board has no room for them. Use fewer tiles=, a smaller size=, or fewer classes=."
    limits.enforce(frame_bytes, TENSOR_BYTES, "the bytes of a frame's inputs and outputs", fix)
    graph = model.graph
    picture, _ = scene(CALIBRATION, 0)  # a generated one, as the user's may be private
    image = Fixed(as_input(picture, model)[None], graph.position(graph.input.name))
    samples = {"selftest/input.bin": image}
    for number, output in enumerate(Simulator(graph)(image.real()), 1):
        samples[f"selftest/output{number}.bin"] = output

    compilation = Compilation.read(out)
    programs = _programs(compilation, out / "compile", settings)
    readme = render(
        "package_readme.txt",
        name=settings.name,
        compilation=compilation,
        settings=settings,
        checks=checks,
        suppresses=not model.heads[0].one_to_one,
        tiles=about_tiles(compilation.cpu_work),
    )
    contents = {name: tensor.integers.tobytes() for name, tensor in samples.items()}
    contents |= {
        "selftest/picture.jpg": as_jpeg(picture),
        "run.py": render("run.py").encode(),
        "README.txt": readme.encode(),
        "yolo2dpu/__init__.py": render("package_init.py").encode(),
    }
    regions = [*parse_lines(settings.lines), *parse_zones(settings.zones)]
    contents |= package_files([*model.classes, *(region.name for region in regions)])
    app, app_files = packed_app(settings)
    copies = runtime_files() | dict(design) | app_files
    if compilation.wrote_elf:
        copies |= {program.file: out / "compile" / program.file for program in programs.values()}
    if kernel := programs[FAST].kernel:
        with suppress(UserError):  # `compile` has warned of an ELF that cannot be run
            contents |= layer_files(kernel, graph, image.integers[0])
            cautious_first = [program.kernel for program in reversed(programs.values()) if program.kernel]
            contents |= probe_files(cautious_first)
    digests = _write_files(folder, contents, copies)
    for name in "run.py", *(name for name, path in app_files.items() if is_executable(path)):
        (folder / name).chmod(0o755)

    manifest = {
        "version": DESCRIPTION_VERSION,
        "kernel": settings.name,
        "model": _description_without_folders(model, settings),
        "tensors": [
            {"node": node, "shape": tensor.integers.shape[1:], "position": tensor.position, "sample": name}
            for node, (name, tensor) in zip(boundary_nodes(graph), samples.items(), strict=True)
        ],
        "score": settings.score,
        "nms": settings.nms,
        "counting": counting_json(settings),
        "checks": checks.model_dump(),
        "coco_ids": _category_ids(model.classes),
        "memory_bytes": max(_memory_bytes(program.kernel, graph) for program in programs.values()),
        "programs": {name: _manifest_entry(program, settings.clock) for name, program in programs.items()},
        "bitstream": "dpu.bit" if design else None,
        "app": app,
        "files": digests,
    }
    write_json(folder / MANIFEST, manifest)


def _programs(compilation: Compilation, folder: Path, settings: Settings) -> dict[str, _Program]:
    """The fast program and any cautious one that `compile` wrote into a folder, under the names FAST and CAUTIOUS."""
    fast = None
    if compilation.wrote_elf:
        with suppress(UserError):  # `compile` has warned of an ELF that cannot be read
            fast = read_elf(folder / elf_name(settings), settings.name)
    programs = {FAST: _Program(elf_name(settings), compilation.cycles, fast)}
    if cautious := compilation.cautious:
        programs[CAUTIOUS] = _Program(cautious.file, cautious.cycles, read_elf(folder / cautious.file, settings.name))
    return programs


def _manifest_entry(program: _Program, clock_mhz: float) -> dict[str, Any]:
    """A program's file, and its modelled time in cycles and in milliseconds at that clock."""
    return {"elf": program.file, "cycles": program.cycles, "dpu_ms": round(program.cycles / clock_mhz / 1e3, 4)}


def _memory_bytes(kernel: Kernel | None, graph: Graph) -> int:
    """The contiguous memory of a kernel with all the runtime's tasks. With no kernel, an estimate from the graph."""
    if kernel is None:
        return memory_bytes(graph)
    return kernel.memory_bytes + (TASKS - 1) * kernel.io_bytes


def _write_files(folder: Path, contents: Mapping[str, bytes], copies: Mapping[str, Path]) -> dict[str, str]:
    """Write `contents` and copy `copies` into a folder, under their keys. Return each file's SHA-256, by name."""
    names = sorted([*contents, *copies])
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in contents:
            path.write_bytes(contents[name])
        else:
            shutil.copyfile(copies[name], path)
    return {name: sha256_of(folder / name) for name in names}


def _description_without_folders(model: Model, settings: Settings) -> dict[str, Any]:
    """The model as model.json describes it, with the user's folders cut out of its notes and warnings."""
    return model.describe() | {
        "notes": [without_folders(note, settings) for note in model.notes],
        "warnings": [without_folders(warning, settings) for warning in model.warnings],
    }


def _category_ids(classes: Sequence[str]) -> list[int]:
    """Each class's id in COCO results: COCO's own if every class is one of COCO's, and otherwise a count from 1."""
    ids = [_COCO_IDS[index] for index in match_classes(classes, COCO_NAMES) if index is not None]
    return ids if len(ids) == len(classes) else list(range(1, len(classes) + 1))
