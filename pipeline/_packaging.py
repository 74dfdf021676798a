"""The board package: runtime, model, a sample with the simulator's answers, and a manifest of them all."""

import gzip
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolo2dpu import board
from yolo2dpu.board._drawing import as_jpeg
from yolo2dpu.board._letterbox import input_table, letterbox
from yolo2dpu.board._package import MANIFEST, MANIFEST_VERSION
from yolo2dpu.common._files import sha256_of, write_json
from yolo2dpu.datasets._truth import match_classes
from yolo2dpu.dpu._checks import memory_bytes
from yolo2dpu.network._model import Model
from yolo2dpu.network._official import COCO_NAMES
from yolo2dpu.network._simulator import Fixed, Simulator
from yolo2dpu.pipeline._elf_check import dpu_nodes
from yolo2dpu.pipeline._templates import render

_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_ARCHIVE_TIME = 1_577_836_800  # a fixed date keeps the archive reproducible


def write_package(
    folder: Path, model: Model, kernel: str, picture: np.ndarray, elf: Path | None, bitstream: Sequence[Path] = ()
) -> None:
    graph = model.graph
    sample, position = letterbox(picture, graph.input.shape), graph.position(graph.input.name)
    tensors = [Fixed(input_table(2.0**position)[sample[None]], position), *Simulator(graph)(sample[None])]
    samples = ["selftest/input.bin", *(f"selftest/output{number}.bin" for number in range(1, len(tensors)))]
    contents = {name: tensor.integers.tobytes() for name, tensor in zip(samples, tensors, strict=True)}
    contents |= {
        "selftest/picture.jpg": as_jpeg(picture),
        "run.py": render("run.py").encode(),
        "README.txt": render("package_readme.txt", name=kernel, has_elf=elf is not None).encode(),
        "yolo2dpu/__init__.py": b"",
    }
    copies = {f"yolo2dpu/board/{path.name}": path for path in sorted(Path(board.__file__).parent.glob("*.py"))}
    copies |= {f"dpu_{kernel}.elf": elf} if elf else {}
    copies |= dict(zip(("dpu.bit", "dpu.hwh"), bitstream, strict=False))
    for name in contents | copies:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in contents:
            (folder / name).write_bytes(contents[name])
        else:
            shutil.copyfile(copies[name], folder / name)
    (folder / "run.py").chmod(0o755)
    manifest = {
        "version": MANIFEST_VERSION,
        "kernel": kernel,
        "model": model.describe(),
        "tensors": [
            {"node": node, "shape": tensor.integers.shape[1:], "position": tensor.position, "sample": name}
            for node, tensor, name in zip(dpu_nodes(graph), tensors, samples, strict=True)
        ],
        "coco_ids": _category_ids(model.classes),
        "memory_bytes": memory_bytes(graph),
        "bitstream": "dpu.bit" if bitstream else None,
        "files": {name: sha256_of(folder / name) for name in sorted(contents | copies)},
    }
    write_json(folder / MANIFEST, manifest)


def _category_ids(classes: Sequence[str]) -> list[int]:
    """COCO's own if every class is one of COCO's, and otherwise a count from 1."""
    ids = [_COCO_IDS[index] for index in match_classes(classes, COCO_NAMES) if index is not None]
    return ids if len(ids) == len(classes) else list(range(1, len(classes) + 1))


def write_archive(folder: Path, archive: Path) -> None:
    """Plain ustar, which BusyBox reads."""

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime, member.mode = _ARCHIVE_TIME, mode
        return member

    with (
        gzip.GzipFile(archive, "wb", 1, mtime=0) as stream,
        tarfile.open(None, "w", stream, format=tarfile.USTAR_FORMAT) as tar,
    ):
        tar.add(folder, folder.name, filter=anonymous)
