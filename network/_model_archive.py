"""Our own file for a model: an .npz of its weights, with a JSON header for the rest. Tasks pass models in it.

It holds all that the numbers depend on, and no class names, so that renaming a class recalibrates nothing.
"""

import json
import zipfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_args

import numpy as np

from yolo2dpu.board._description import Head
from yolo2dpu.common._checkpoints import Arrays
from yolo2dpu.common._errors import UserError, blaming
from yolo2dpu.common._files import require_file
from yolo2dpu.network._graph import Activation, Graph, Input, Layer, Shape
from yolo2dpu.network._model import Model, unnamed_classes

_VERSION = 1
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Layer)}


def as_arrays(model: Model) -> Arrays:
    arrays, layers = {}, []
    for index, layer in enumerate(model.graph.layers):
        stored: dict[str, Any] = {"type": type(layer).__name__}
        for name, value in ((field.name, getattr(layer, field.name)) for field in fields(layer)):
            if isinstance(value, np.ndarray):
                # Not int8, which has no -0.0: the vendor's deploy models do, and ours equal them to the byte.
                arrays[f"{index}.{name}"] = np.ascontiguousarray(
                    value, np.float16 if model.graph.quantized else np.float32
                )
            else:
                stored[name] = asdict(value) if isinstance(value, Activation) else value
        layers.append(stored)
    header = {"version": _VERSION, "layers": layers, "outputs": model.graph.outputs, "classes": len(model.classes)}
    header |= {
        "heads": [head._asdict() for head in model.heads],
        "resize": model.fitting.resize,
        "padding": model.padding,
    }
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}


def from_arrays(arrays: Arrays) -> Model:
    header = json.loads(arrays["header"].tobytes())
    if header["version"] > _VERSION:
        raise UserError("it was written by a newer yolo2dpu. Upgrade this one to read it.")
    layers = []
    for index, stored in enumerate(header["layers"]):
        kind = _KINDS[stored.pop("type")]
        values = {name: _frozen(value) for name, value in stored.items()}
        missing = (field.name for field in fields(kind) if field.name not in stored)
        values |= {name: arrays[f"{index}.{name}"].astype(np.float32, copy=False) for name in missing}
        values["activation"] = stored["activation"] and Activation(**stored["activation"])
        layers.append(kind(**(values | {"shape": Shape(*stored["shape"])} if kind is Input else values)))
    heads = tuple(Head(**{name: _frozen(value) for name, value in head.items()}) for head in header["heads"])
    return Model(
        Graph(tuple(layers), tuple(header["outputs"])),
        heads,
        unnamed_classes(header["classes"]),
        resize=header["resize"],
        padding=header["padding"],
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def write_archive(path: Path, model: Model) -> None:
    np.savez(path, allow_pickle=False, **as_arrays(model))


def read_archive(path: Path) -> Model:
    require_file(path)
    try:
        with np.load(path) as stored, blaming(path):
            return from_arrays(dict(stored))
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError):
        raise UserError(f"{path} is damaged or is not a yolo2dpu file. Build it again.") from None
