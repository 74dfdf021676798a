"""Models in an output folder of release 1.0, which had only the TensorFlow files."""

from pathlib import Path

from yolo2dpu.board.model.description import read_description
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.model_files import ModelFile
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.pipeline.artifacts.schemas import ModelJson


def float_model(frozen: Path, description: ModelJson) -> Model:
    from yolo2dpu.network.formats.tensorflow.reader import read_tensorflow

    nodes = {"input_node": description["input"], "output_nodes": description["outputs"]}
    return _with_heads(read_tensorflow(ModelFile("frozen", frozen), **nodes).graph, description, frozen)


def int8_model(deploy: Path, description: ModelJson) -> Model:
    from yolo2dpu.network.formats.tensorflow.deploy import read_deploy

    return _with_heads(read_deploy(deploy, tuple(head["layer"] for head in description["heads"])), description, deploy)


def _with_heads(graph: Graph, description: ModelJson, path: Path) -> Model:
    try:
        return Model(graph, read_description(description).heads if description["heads"] else ())
    except (KeyError, TypeError, ValueError):
        raise UserError(f"the description of {path} is damaged. Build it again.") from None
