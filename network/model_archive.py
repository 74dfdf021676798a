"""Our own file for a model at any stage: an .npz of its arrays, with a JSON header for the rest.

The member `header` has `version`, `layers`, `outputs`, `heads`, the number of `classes`, `resize`, `padding` and any
`tiling`. Each layer is a record with its `type`. A field that is an array is left out of the record, and is the member
`<index of the layer>.<field>`: float32, or float16 in a quantized model.

The tables below are the format. Their stored names never change, whatever Python calls a class or a field. A field
that a file lacks takes its default, so a new field needs one. tests/released/ has a file of each version.

An archive for the user also has `names` and `trained_on`. One that passes between tasks has neither, so that
renaming a class recalibrates nothing.
"""

import json
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yolo2dpu.board.model.angles import ANGLE_CODINGS
from yolo2dpu.board.model.codings import CODINGS
from yolo2dpu.board.model.description import Head
from yolo2dpu.board.model.keypoints import KeypointCoding
from yolo2dpu.board.model.preprocessing import GREY, LETTERBOX
from yolo2dpu.board.model.tiling import read_tiling, stored_tiling
from yolo2dpu.common import limits
from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import require_file
from yolo2dpu.network import graph as layers
from yolo2dpu.network.graph import Activation, Graph, Shape
from yolo2dpu.network.model import Model, unnamed_classes
from yolo2dpu.network.pixels import Pixels
from yolo2dpu.network.rewrites.leaky_relu import with_identities_marked

# Version 2 added the types PiecewiseLinear, ChannelSlice, DepthToSpace and Attention, the layers' fields `identity` and
# `of_average`, and the heads' fields from `roles` on.
_VERSION = 2
_MOST_BYTES = 8 * limits.PARAMETERS
_REQUIRED: Any = object()  # in place of the default of a field that has none


def _as_tuples(value: Any) -> Any:
    """A JSON value with its lists, at any depth, as tuples."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


class _Field(NamedTuple):
    """One stored value of a record, and the Python attribute that holds it."""

    stored_as: str
    attribute: str
    default: Any = _REQUIRED  # as it would be stored
    decode: Callable[[Any], Any] = _as_tuples
    encode: Callable[[Any], Any] = lambda value: value


class _Record(NamedTuple):
    """How the objects of one Python class are stored."""

    python_class: Any
    fields: tuple[_Field, ...]

    def encode(self, value: Any) -> dict[str, Any]:
        """An object's fields by their stored names. Arrays stay arrays, and the rest is ready for JSON."""
        return {field.stored_as: field.encode(getattr(value, field.attribute)) for field in self.fields}

    def decode(self, stored: dict[str, Any]) -> Any:
        """Build an object from its stored fields. Raises KeyError if one that has no default is absent."""
        values = {}
        for field in self.fields:
            value = stored.get(field.stored_as, field.default)
            if value is _REQUIRED:
                raise KeyError(field.stored_as)
            values[field.attribute] = field.decode(value)
        return self.python_class(**values)


_ACTIVATION = _Record(Activation, (_Field("kind", "kind"), _Field("node", "node"), _Field("slope", "slope", 0.0)))
_HEAD = _Record(
    Head,
    (
        _Field("anchors", "anchors"),
        _Field("scale_x_y", "scale_x_y", 1),
        _Field("kind", "coding", "exp", decode=CODINGS.__getitem__, encode=lambda coding: coding.name),
        _Field("roles", "roles", ["merged"]),
        _Field("one_to_one", "one_to_one", False),
        _Field("voting", "voting", False),
        _Field(
            "keypoint_coding",
            "keypoint_coding",
            None,
            decode=lambda stored: KeypointCoding(**stored) if stored else None,
            encode=lambda coding: coding._asdict() if coding else None,
        ),
        _Field(
            "angle_coding",
            "angle_coding",
            None,
            decode=lambda name: ANGLE_CODINGS[name] if name else None,
            encode=lambda coding: coding.name if coding else None,
        ),
    ),
)
_PIXELS = _Record(
    Pixels,
    (
        _Field("channel_order", "channel_order", "rgb"),
        _Field("input_range", "input_range", 1),
        _Field("mean", "mean", [0]),
        _Field("std", "std", [1]),
    ),
)
_EVERY_LAYER = (
    _Field("name", "name"),
    _Field("inputs", "inputs", []),
    _Field(
        "activation",
        "activation",
        None,
        decode=lambda stored: _ACTIVATION.decode(stored) if stored else None,
        encode=lambda activation: _ACTIVATION.encode(activation) if activation else None,
    ),
    _Field("position", "position", None),
)
_CONV = (
    _Field("kind", "kind", "conv"),
    _Field("weights", "weights"),
    _Field("bias", "bias"),  # null if there is none, so that a lost array is noticed
    _Field("stride", "stride", [1, 1]),
    _Field("padding", "padding", "SAME"),
    _Field("identity", "is_identity", False),
    _Field("weights_node", "weights_node"),
    _Field("bias_node", "bias_node"),
    _Field("bias_add_node", "bias_add_node"),
    _Field("weights_position", "weights_position", None),
    _Field("bias_position", "bias_position", None),
)
_PIECEWISE_LINEAR = (
    _Field("breakpoints", "breakpoints"),
    _Field("slopes", "slopes"),
    _Field("offsets", "offsets", None),
    _Field("weights_position", "weights_position", None),
    _Field("approximates", "approximates", None),
)
_PAD = _Field("rows", "rows"), _Field("columns", "columns"), _Field("of_average", "is_of_average", False)
_POOL = _Field("kind", "kind", "max"), _Field("size", "size"), _Field("stride", "stride"), _Field("padding", "padding")
_LAYERS = {
    "Input": _Record(layers.Input, (*_EVERY_LAYER, _Field("shape", "shape", decode=lambda sides: Shape(*sides)))),
    "Conv": _Record(layers.Conv, (*_EVERY_LAYER, *_CONV)),
    "PiecewiseLinear": _Record(layers.PiecewiseLinear, (*_EVERY_LAYER, *_PIECEWISE_LINEAR)),
    "ChannelSlice": _Record(layers.ChannelSlice, (*_EVERY_LAYER, _Field("channels", "channels"))),
    "Add": _Record(layers.Add, _EVERY_LAYER),
    "Activate": _Record(layers.Activate, _EVERY_LAYER),
    "Concat": _Record(layers.Concat, _EVERY_LAYER),
    "Upsample": _Record(layers.Upsample, (*_EVERY_LAYER, _Field("factor", "factor"))),
    "DepthToSpace": _Record(layers.DepthToSpace, (*_EVERY_LAYER, _Field("factor", "factor"))),
    "Attention": _Record(layers.Attention, _EVERY_LAYER),
    "Pool": _Record(layers.Pool, (*_EVERY_LAYER, *_POOL)),
    "Pad": _Record(layers.Pad, (*_EVERY_LAYER, *_PAD)),
    "Reshape": _Record(layers.Reshape, (*_EVERY_LAYER, _Field("shape", "shape"))),
}
_STORED_TYPES = {record.python_class: name for name, record in _LAYERS.items()}


def as_arrays(model: Model, with_names: bool = False) -> Arrays:
    """The members of a model's archive. `with_names` adds what a user needs to take the file elsewhere."""
    # Not int8, which has no -0.0: the vendor's deploy models do, and ours equal them to the byte.
    number_type = np.float16 if model.graph.quantized else np.float32
    arrays = {}
    records = []
    for index, layer in enumerate(model.graph.layers):
        record = {"type": _STORED_TYPES[type(layer)]}
        for name, value in _LAYERS[record["type"]].encode(layer).items():
            if isinstance(value, np.ndarray):
                arrays[f"{index}.{name}"] = np.ascontiguousarray(value, number_type)
            else:
                record[name] = value
        records.append(record)
    header = {"version": _VERSION, "layers": records, "outputs": model.graph.outputs} | _header(model, with_names)
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}


def _header(model: Model, with_names: bool) -> dict[str, Any]:
    """The part of an archive's header that is not about the graph: the heads, the classes and the preprocessing."""
    header = {
        "version": _VERSION,
        "classes": len(model.classes),
        "heads": [_HEAD.encode(head) for head in model.heads],
        "resize": model.preprocessor.resize,
        "padding": model.padding,
        **stored_tiling(model.tiling),
    }
    if with_names:
        header["names"] = model.classes
        header["trained_on"] = _PIXELS.encode(model.trained_on)
    return header


def as_metadata(model: Model) -> str:
    """The JSON that our exports in other formats carry: the header without the graph, and the outputs' nodes."""
    output_nodes = [model.graph[name].output_node for name in model.graph.outputs]
    return json.dumps(_header(model, with_names=True) | {"output_nodes": output_nodes})


def read_header(text: str | bytes) -> dict[str, Any]:
    """Parse an archive's header or an export's metadata, and refuse a version that is newer than ours."""
    header: dict[str, Any] = json.loads(text)
    if header["version"] > _VERSION:
        raise UserError("it was written by a newer yolo2dpu. Upgrade this one to read it.")
    return header


def from_arrays(arrays: Arrays) -> Model:
    """The model in the members of an archive."""
    header = read_header(arrays["header"].tobytes())
    records = [dict(record) for record in header["layers"]]
    for name, array in arrays.items():
        index, _, field = name.partition(".")
        if index.isdecimal():
            records[int(index)][field] = array.astype(np.float32, copy=False)
    if header["version"] == 1:
        graph = with_identities_marked(_graph(_from_version_1(records), header["outputs"]))
    else:
        graph = _graph(records, header["outputs"])
    return described_by(header, graph)


def _graph(records: list[dict[str, Any]], outputs: list[str]) -> Graph:
    """Build a graph from its layers' records, with their arrays put back."""
    return Graph(tuple(_LAYERS[record["type"]].decode(record) for record in records), tuple(outputs))


def _from_version_1(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Update the layers' records from version 1.

    It stored a piecewise-linear activation as a kind of convolution, and an average pool's own padding by its name.
    """
    average_pads = {f"{record['name']}/padding" for record in records if record.get("kind") == "average"}
    updated = []
    for record in records:
        if record["type"] == "Conv" and record.get("kind") == "curve":
            slopes = record["weights"][0, 0]
            record = record | {"type": "PiecewiseLinear", "breakpoints": record["knees"], "slopes": slopes}
        elif record["type"] == "Pad":
            record = record | {"of_average": record["name"] in average_pads}
        updated.append(record)
    return updated


def described_by(header: dict[str, Any], graph: Graph) -> Model:
    """The model that `graph` makes with the heads, classes and preprocessing in a header."""
    return Model(
        graph,
        tuple(_HEAD.decode(head) for head in header.get("heads", [])),
        tuple(header.get("names") or unnamed_classes(header.get("classes", 0))),
        resize=header.get("resize", LETTERBOX),
        padding=header.get("padding", GREY),
        trained_on=_PIXELS.decode(header.get("trained_on", {})),
        tiling=read_tiling(header),
    )


def write_archive(path: Path, model: Model, with_names: bool = False) -> None:
    """Write a model to an .npz file. `with_names` adds its class names and `trained_on`."""
    np.savez(path, allow_pickle=False, **as_arrays(model, with_names))


def is_archive(path: Path) -> bool:
    """Whether an .npz file has an archive's header, and so is more than bare arrays."""
    with zipfile.ZipFile(path) as file:
        return "header.npy" in file.namelist()


def read_archive(path: Path) -> Model:
    """Read a model from an archive of any version."""
    require_file(path)
    try:
        with np.load(path) as stored, blaming(path):
            size = sum(member.file_size for member in stored.zip.infolist())
            limits.enforce(size, _MOST_BYTES, "its size when unpacked", "Is it the right file?")
            return from_arrays(dict(stored))
    except (zipfile.BadZipFile, ValueError, KeyError, IndexError, TypeError, EOFError, AttributeError, zlib.error):
        raise UserError(f"{path} is damaged or is not a yolo2dpu file. Build it again.") from None
