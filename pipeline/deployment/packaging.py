"""The board package: runtime, model, a sample with the simulator's answers, and a manifest of them all."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from yolo2dpu.dpu.kernel import Kernel, boundary_nodes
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

# The category ids of COCO's 80 classes, which have gaps.
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def write_package(
    folder: Path, model: Model, settings: Settings, elf: Path | None, design: Mapping[str, Path], checks: Checks
) -> None:
    """Write into `folder` all that a board needs to run a quantized model, and the manifest that lists it.

    Without `elf`, the package cannot run until one is added.
    `design` has the files of a bitstream, if there is one, by their names in the package.
    """
    graph = model.graph
    picture, _ = scene(CALIBRATION, 0)  # a generated one, as the user's may be private
    image = Fixed(as_input(picture, model)[None], graph.position(graph.input.name))
    samples = {"selftest/input.bin": image}
    for number, output in enumerate(Simulator(graph)(image.real()), 1):
        samples[f"selftest/output{number}.bin"] = output

    readme = render("package_readme.txt", name=settings.name, has_elf=elf is not None, settings=settings, checks=checks)
    contents = {name: tensor.integers.tobytes() for name, tensor in samples.items()}
    contents |= {
        "selftest/picture.jpg": as_jpeg(picture),
        "run.py": render("run.py").encode(),
        "README.txt": readme.encode(),
        "yolo2dpu/__init__.py": b"",
    }
    copies = runtime_files() | dict(design)
    kernel = None
    if elf:
        copies[f"dpu_{settings.name}.elf"] = elf
        with suppress(UserError):  # `compile` has warned of an ELF that cannot be read or run
            kernel = read_elf(elf, settings.name)
            contents |= _debug_files(kernel, graph, image.integers[0])
    digests = _write_files(folder, contents, copies)
    (folder / "run.py").chmod(0o755)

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
        "checks": checks.model_dump(),
        "coco_ids": _category_ids(model.classes),
        "memory_bytes": kernel.memory_bytes if kernel else memory_bytes(graph),
        "bitstream": "dpu.bit" if design else None,
        "files": digests,
    }
    write_json(folder / MANIFEST, manifest)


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


def _debug_files(kernel: Kernel, graph: Graph, sample: np.ndarray) -> dict[str, bytes]:
    """The two files with which a failed self-test finds the first wrong layer, by their names in the package.

    One is the kernel in debug mode, without the parameters, which the board takes from the real one. The other has a
    fingerprint of each node's outputs for the input `sample`. There are none if the kernel lacks the graph's ends.
    """
    twin = debug_twin(kernel)
    layer_names = [node.name for node in kernel.nodes if node.code]
    twin_nodes = dict(zip(layer_names, twin.nodes, strict=True))
    ends = boundary_nodes(graph)
    if not twin_nodes.keys() >= set(ends):
        return {}
    emulator = Emulator(twin)
    input_node = twin_nodes[ends[0]]
    emulator.tensor(input_node.inputs[0])[:] = sample
    layers = []
    nodes = track(twin.nodes, "recording each layer", [len(node.code) for node in twin.nodes])
    for layer_name, node in zip(layer_names, nodes, strict=True):
        emulator.run_node(node)
        outputs = [fingerprint(emulator.tensor(index)) for index in node.outputs]
        layers.append({"layer": layer_name, "node": node.name, "outputs": outputs})
    twin_ends = [twin_nodes[name].name for name in ends]
    record = {"version": LAYERS_VERSION, "compiler": kernel.compiler, "ends": twin_ends, "layers": layers}
    without_parameters = replace(twin, parameters=bytes(4))  # one word stands in for them
    return {LAYERS: json.dumps(record).encode(), DEBUG_ELF: write_elf(without_parameters)}


def _category_ids(classes: Sequence[str]) -> list[int]:
    """Each class's id in COCO results: COCO's own if every class is one of COCO's, and otherwise a count from 1."""
    ids = [_COCO_IDS[index] for index in match_classes(classes, COCO_NAMES) if index is not None]
    return ids if len(ids) == len(classes) else list(range(1, len(classes) + 1))
