"""Naming an ONNX model that is no YOLO that we read, by its metadata or else by its nodes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from onnx import ModelProto, NodeProto

from yolo2dpu.board.model.tasks import DETECT, OBB, POSE, SEGMENT
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats import other_models
from yolo2dpu.network.formats.name_advice import refusal
from yolo2dpu.network.formats.onnx.attention import AreaAttention
from yolo2dpu.network.formats.onnx.cutting import depending_on
from yolo2dpu.network.formats.other_models import OtherModel

_TASKS_WITHOUT_BOXES = {
    "classify": other_models.CLASSIFIER,
    "semantic": other_models.SEMANTIC,
    "depth": other_models.DEPTH,
}
_OPEN_VOCABULARY_HEADS = "WorldDetect", "YOLOE"
_TEXT_CHANNELS = 512  # of the embeddings that those heads compare pixels with
_GLOBAL_POOLS = "GlobalAveragePool", "GlobalMaxPool", "ReduceMean"


@contextmanager
def refusing_other_models(file: ModelProto, has_named_outputs: bool) -> Iterator[None]:
    """Refuse a file that is another kind of model, before the block reads it or when that fails.

    With `has_named_outputs`, the user wants a part of the file, so what the rest is made of does not count.
    """
    metadata = {each.key: each.value for each in file.metadata_props}
    task = metadata.get("task")
    if task not in (None, DETECT, POSE, SEGMENT, OBB):
        unknown = OtherModel(f"a model for the task {task!r:.40}, which finds no boxes", "yolo26n")
        raise refusal("it", _TASKS_WITHOUT_BOXES.get(task or "", unknown))
    nodes = _Nodes(file)
    has_text_head = metadata.get("head", "").startswith(_OPEN_VOCABULARY_HEADS)
    if not has_named_outputs and nodes.is_transformer():
        raise refusal("it", other_models.OPEN_VOCABULARY if has_text_head else other_models.TRANSFORMER)
    if not has_named_outputs and nodes.is_classifier():
        raise refusal("it", other_models.CLASSIFIER)
    try:
        yield
    except AreaAttention:
        raise refusal("it", other_models.YOLO12.for_task(task)) from None
    except UserError:
        # Only after a failure, since a YOLOE whose classes are in its weights is an ordinary YOLO.
        if not has_named_outputs and nodes.matches_texts():
            raise refusal("it", other_models.OPEN_VOCABULARY.for_task(task)) from None
        raise


class _Nodes:
    """The signs of what a file is, among the nodes whose results depend on its inputs."""

    def __init__(self, file: ModelProto) -> None:
        self._constant_sides = {each.name: each.dims for each in file.graph.initializer}
        self._inputs = [each.name for each in file.graph.input if each.name not in self._constant_sides]
        self._outputs = [each.name for each in file.graph.output]
        self._live = depending_on(file.graph.node, self._inputs)
        self._nodes = [node for node in file.graph.node if not self._live.isdisjoint(node.output)]

    def _of_type(self, *ops: str) -> Sequence[NodeProto]:
        """The nodes of any of those operators."""
        return [node for node in self._nodes if node.op_type in ops]

    def is_transformer(self) -> bool:
        """Whether it has both attention and a layer norm, which before opset 17 is a tensor less its own mean."""
        centrings = {(mean.input[0], mean.output[0]) for mean in self._of_type("ReduceMean")}
        is_centred = any(tuple(node.input) in centrings for node in self._of_type("Sub"))
        has_product = any(self._live.issuperset(node.input) for node in self._of_type("MatMul"))
        attends = has_product or bool(self._of_type("Attention", "MultiHeadAttention", "GridSample"))
        return attends and (is_centred or bool(self._of_type("LayerNormalization", "SkipLayerNormalization")))

    def is_classifier(self) -> bool:
        """Whether every way from the picture to an output leads through a global pool or a dense layer."""
        others = [node for node in self._nodes if node.op_type not in _GLOBAL_POOLS and not self._is_dense(node)]
        return len(others) < len(self._nodes) and depending_on(others, self._inputs).isdisjoint(self._outputs)

    def _is_dense(self, node: NodeProto) -> bool:
        """Whether a node multiplies a tensor by a matrix of weights."""
        return node.op_type == "Gemm" or (node.op_type == "MatMul" and node.input[1] not in self._live)

    def matches_texts(self) -> bool:
        """Whether it multiplies pixels by the embeddings of texts. After a global pool, that is a dense layer."""
        operands = [name for node in self._of_type("MatMul") for name in node.input]
        has_texts = any(_TEXT_CHANNELS in self._constant_sides.get(name, ()) for name in operands)
        has_einsum = any(not self._live.issuperset(node.input) for node in self._of_type("Einsum"))
        return (has_texts or has_einsum) and not self._of_type(*_GLOBAL_POOLS)
