"""Reading back a model that yolo2dpu wrote: its archive, its frozen.pb or its float ONNX."""

from collections.abc import Mapping
from typing import Any

from yolo2dpu.board.model.description import DESCRIPTION_VERSION, read_description
from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.common.errors import UserError, blaming
from yolo2dpu.common.files import read_json
from yolo2dpu.network.formats.model_files import METADATA_KEY, ModelFile
from yolo2dpu.network.model import Model, unnamed_classes
from yolo2dpu.network.model_archive import described_by, read_archive, read_header
from yolo2dpu.network.pixels import Pixels


def read_own(file: ModelFile, size: Size | None) -> Model:
    """Read a float model that yolo2dpu wrote. Its graph takes RGB in 0..1, whatever `trained_on` records."""
    readers = {"archive": _from_archive, "onnx": _from_onnx, "frozen": _from_frozen}
    try:
        model = readers[file.kind](file)
        if model.heads:
            read_description(model.describe())  # which checks the heads against the outputs
    except (KeyError, ValueError, TypeError, IndexError, AssertionError, RecursionError):
        raise UserError(f"{file.path} is damaged. Copy it again from where yolo2dpu wrote it.") from None
    if model.graph.quantized:
        raise UserError(f"{file.path} is quantized already. Give the model.npz of its folder.")
    with blaming(file.path):
        return model.resized(*size) if size else model


def still_to_apply(recorded: Pixels, given: Mapping[str, Any]) -> Pixels:
    """The pixel conversion that one of our own models still needs, for the `given` settings.

    The pixels `recorded` in it are in its weights already, so settings that would change those are refused.
    """
    if recorded == Pixels():
        return recorded.changed_by(given)
    if recorded.changed_by(given) != recorded:
        raise UserError(
            f"it was trained on {recorded}, and its weights allow for that already. "
            "Remove channel_order=, input_range=, mean= and std=."
        )
    return Pixels()


def _from_archive(file: ModelFile) -> Model:
    """Read an archive, with the class names of the model.json beside it if it holds none itself."""
    model = read_archive(file.path)
    beside = file.parts()[1:]
    if not beside or model.classes != unnamed_classes(len(model.classes)):
        return model
    stored = read_json(beside[0], DESCRIPTION_VERSION)
    is_of_this_model = stored["outputs"] == model.describe()["outputs"] and len(stored["classes"]) == len(model.classes)
    return model.with_metadata(stored | {"notes": [], "warnings": []}) if is_of_this_model else model


def _from_onnx(file: ModelFile) -> Model:
    """Read one of our ONNX exports, with the heads and names in its metadata."""
    from yolo2dpu.network.formats.onnx.reader import read_own_onnx

    graph, metadata = read_own_onnx(file.path)
    with blaming(file.path):
        if METADATA_KEY not in metadata:
            raise UserError("an earlier release exported it without its heads. Run `export` again.")
        return described_by(read_header(metadata[METADATA_KEY]), graph)


def _from_frozen(file: ModelFile) -> Model:
    """Read one of our frozen graphs, with the heads and names in an attribute of its input."""
    from yolo2dpu.network.formats.tensorflow.nodes import read_graph_def
    from yolo2dpu.network.formats.tensorflow.reader import read_tensorflow

    image = read_graph_def(file.path).node[0]
    with blaming(file.path):
        header = read_header(image.attr[METADATA_KEY].s)
    graph = read_tensorflow(file, input_node=image.name, output_nodes=header["output_nodes"]).graph
    return described_by(header, graph)
