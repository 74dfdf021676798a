"""The board package: runtime, model, a sample with the simulator's answers, and a manifest of them all."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolo2dpu.board.device.bug_report import DEBUG_ELF, LAYERS, LAYERS_VERSION, fingerprint
from yolo2dpu.board.model.description import DESCRIPTION_VERSION
from yolo2dpu.board.model.drawing import as_jpeg
from yolo2dpu.board.package import MANIFEST
from yolo2dpu.common.console import track
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of, write_json
from yolo2dpu.datasets.labels.class_matching import match_classes
from yolo2dpu.datasets.scenes import CALIBRATION, scene
from yolo2dpu.dpu.checks import memory_bytes
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.kernel import Kernel, end_nodes
from yolo2dpu.network.formats.darknet.official import COCO_NAMES
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.network.simulator import Fixed, Simulator
from yolo2dpu.pipeline.artifacts.loaders import as_input
from yolo2dpu.pipeline.artifacts.schemas import Checks
from yolo2dpu.pipeline.deployment.archives import runtime_files
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.rendering import render
from yolo2dpu.pipeline.settings import Settings

_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def write_package(
    folder: Path, model: Model, settings: Settings, elf: Path | None, design: Mapping[str, Path], checks: Checks
) -> None:
    """`design` has the files of a bitstream, if there is one, by their names in the package."""
    graph, kernel = model.graph, settings.name
    picture, _ = scene(CALIBRATION, 0)  # a generated one, as the user's may be private
    sample = Fixed(as_input(picture, model)[None], graph.position(graph.input.name))
    tensors = [sample, *Simulator(graph)(sample.real())]
    samples = ["selftest/input.bin", *(f"selftest/output{number}.bin" for number in range(1, len(tensors)))]
    contents = {name: tensor.integers.tobytes() for name, tensor in zip(samples, tensors, strict=True)}
    readme = render("package_readme.txt", name=kernel, has_elf=elf is not None, settings=settings, checks=checks)
    contents |= {
        "selftest/picture.jpg": as_jpeg(picture),
        "run.py": render("run.py").encode(),
        "README.txt": readme.encode(),
        "yolo2dpu/__init__.py": b"",
    }
    compiled = None
    with suppress(UserError):  # `compile` has warned of an ELF that cannot be read or run
        compiled = read_elf(elf, kernel) if elf else None
        contents |= _debug_files(compiled, graph, sample.integers[0]) if compiled else {}
    copies = runtime_files()
    copies |= {f"dpu_{kernel}.elf": elf} if elf else {}
    copies |= design
    for name in contents | copies:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in contents:
            (folder / name).write_bytes(contents[name])
        else:
            shutil.copyfile(copies[name], folder / name)
    (folder / "run.py").chmod(0o755)
    remarks = {
        "notes": [without_folders(note, settings) for note in model.notes],
        "warnings": [without_folders(warning, settings) for warning in model.warnings],
    }
    manifest = {
        "version": DESCRIPTION_VERSION,
        "kernel": kernel,
        "model": model.describe() | remarks,
        "tensors": [
            {"node": node, "shape": tensor.integers.shape[1:], "position": tensor.position, "sample": name}
            for node, tensor, name in zip(end_nodes(graph), tensors, samples, strict=True)
        ],
        "score": settings.score,
        "nms": settings.nms,
        "checks": checks.model_dump(),
        "coco_ids": _category_ids(model.classes),
        "memory_bytes": compiled.memory_bytes if compiled else memory_bytes(graph),
        "bitstream": "dpu.bit" if design else None,
        "files": {name: sha256_of(folder / name) for name in sorted(contents | copies)},
    }
    write_json(folder / MANIFEST, manifest)


def _debug_files(kernel: Kernel, graph: Graph, sample: np.ndarray) -> dict[str, bytes]:
    """What a failed self-test needs to find the first wrong layer. The board lends the twin the real parameters."""
    twin, originals = debug_twin(kernel), [node.name for node in kernel.nodes if node.code]
    names = {original: node.name for original, node in zip(originals, twin.nodes, strict=True)}
    if not names.keys() >= set(end_nodes(graph)):
        return {}
    emulator, layers = Emulator(twin), []
    emulator.tensor(twin.nodes[originals.index(end_nodes(graph)[0])].inputs[0])[:] = sample
    nodes = track(twin.nodes, "recording each layer", [len(node.code) for node in twin.nodes])
    for original, node in zip(originals, nodes, strict=True):
        emulator.run_node(node)
        outputs = [fingerprint(emulator.tensor(index)) for index in node.outputs]
        layers.append({"layer": original, "node": node.name, "outputs": outputs})
    ends = [names[name] for name in end_nodes(graph)]
    record = {"version": LAYERS_VERSION, "compiler": kernel.compiler, "ends": ends, "layers": layers}
    return {LAYERS: json.dumps(record).encode(), DEBUG_ELF: write_elf(replace(twin, parameters=bytes(4)))}


def _category_ids(classes: Sequence[str]) -> list[int]:
    """COCO's own if every class is one of COCO's, and otherwise a count from 1."""
    ids = [_COCO_IDS[index] for index in match_classes(classes, COCO_NAMES) if index is not None]
    return ids if len(ids) == len(classes) else list(range(1, len(classes) + 1))
