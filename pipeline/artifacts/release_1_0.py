"""Models in an output folder of release 1.0, which had only the TensorFlow files."""

from pathlib import Path

from yolo2dpu.board.model.description import read_description
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.schemas.base import ModelJson


def float_model(frozen: Path, description: ModelJson) -> Model:
    """Read a frozen.pb between the nodes that its model.json names, and give it the heads described there."""
    from yolo2dpu.network.formats.tensorflow.reader import read_tensorflow

    file = ModelFile("frozen", frozen)
    graph = read_tensorflow(file, input_node=description["input"], output_nodes=description["outputs"]).graph
    return _with_heads(graph, description, frozen)


def int8_model(deploy: Path, description: ModelJson) -> Model:
    """Read a deploy_model.pb, and give it the heads of the description in quantize's record."""
    from yolo2dpu.network.formats.tensorflow.deploy import read_deploy

    head_layers = tuple(head["layer"] for head in description["heads"])
    return _with_heads(read_deploy(deploy, head_layers), description, deploy)


def _with_heads(graph: Graph, description: ModelJson, path: Path) -> Model:
    """A model of the graph that was read from `path`, with the heads of a stored description, if that has any."""
    try:
        return Model(graph, read_description(description).heads if description["heads"] else ())
    except (KeyError, TypeError, ValueError):
        raise UserError(f"the description of {path} is damaged. Build it again.") from None
