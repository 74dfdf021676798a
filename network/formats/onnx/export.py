"""An exported ONNX file taken apart: the picture that it takes, its body as a graph, and its decoding as a function."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.onnx.companions import read_metadata
from yolo2dpu.network.formats.onnx.cutting import cut, depending_on, leading_to
from yolo2dpu.network.formats.onnx.evaluator import Evaluator, is_standard
from yolo2dpu.network.formats.onnx.picture import is_picture, picture_of
from yolo2dpu.network.formats.onnx.translation import Translation
from yolo2dpu.network.graph import Graph, Shape

_USUAL_SIDE = 416
_OPSET_WITH_GATHER_ELEMENTS = 11
_DECODING_OPS = "Mul", "Div", "Exp", "Pow", "Softmax"  # a tail that has none of these only rearranges the logits

Tail = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # from our outputs for one image to the file's outputs


class Export:
    """Translates a file's body, and keeps its tail to be run. `size` stands in for sides that the file leaves open.

    The body ends at the last convolutions, or at the nodes or tensors in `named_outputs`.
    """

    def __init__(self, file: ModelProto, size: Size | None, named_outputs: Sequence[str]) -> None:
        self.file = file
        self.has_named_outputs = bool(named_outputs)
        self._evaluator = Evaluator(file)
        self.metadata = read_metadata(file)

        inputs = [each for each in file.graph.input if each.name not in self._evaluator.constants]
        self._picture = picture_of(file, inputs, _reading_size(size, self.metadata.stride))
        self.takes_bytes = self._picture.is_bytes
        other_inputs = [each for each in inputs if not is_picture(each)]
        self.has_other_inputs = bool(other_inputs)
        for each in other_inputs:
            self._evaluator.constants[each.name] = _without_resizing(each, self._picture.shape)

        body, body_outputs, tail = cut(file.graph.node, self._picture.tensor, named_outputs)
        _refuse_one_hot_selection(tail, self._evaluator.opsets[""])
        translation = Translation(self._evaluator, self._picture)
        self.preprocessing, self.graph = translation.graph(body, body_outputs)
        self.notes = tuple(translation.notes)
        # The file's name for each output of the graph.
        self.tensors = dict(zip(self.graph.outputs, body_outputs, strict=True))
        _refuse_non_finite(self.graph)

        self._body = body
        varying = depending_on(tail, body_outputs, shapes_too=True)
        self._decoding_nodes = [node for node in tail if node.output[0] in varying]
        self.decodes = any(map(self.decodes_layer, self.graph.outputs))
        # A tail that only rearranges is worth running too, since its sigmoids tell which outputs are scores.
        self.can_run_tail = self.decodes or (bool(tail) and all(map(is_standard, tail)))
        if self.can_run_tail:
            for node in tail:
                if node.output[0] not in varying:
                    self._evaluator.fold(node)

    def decodes_layer(self, output: str) -> bool:
        """Whether the file decodes an output of the graph, and does not only rearrange it or take its sigmoid."""
        found = depending_on(self._decoding_nodes, [self.tensors[output]])
        return any(node.op_type in _DECODING_OPS and node.output[0] in found for node in self._decoding_nodes)

    def names_of(self, output: str) -> str:
        """The file's names for the last convolution before an output of the graph, and for its weights, in one text."""
        convs = [node for node in leading_to(self._body, [self.tensors[output]]) if node.op_type == "Conv"]
        return " ".join(name for conv in convs[-1:] for name in (conv.name, conv.input[1], conv.output[0]))

    def tail(self, outputs: Sequence[str]) -> Tail:
        """The file's own decoding, as a function of one image's values of those outputs of the graph, in that order."""
        nodes = self._decoding_nodes
        results = [each.name for each in self.file.graph.output]
        last_reader = {name: node for node in nodes for name in node.input}
        keeps_all = any(node.op_type == "If" for node in nodes)  # whose branches may read anything

        def run(logits: Sequence[np.ndarray]) -> list[np.ndarray]:
            values = dict(self._evaluator.constants)
            for name, output in zip(outputs, logits, strict=True):
                values[self.tensors[name]] = output.transpose(2, 0, 1)[None].repeat(self._picture.batch, axis=0)
            for node in nodes:
                values |= self._evaluator.run(node, values)
                for name in {*node.input} - {*results, ""}:
                    if last_reader[name] is node and not keeps_all:
                        del values[name]
            # A table of boxes after suppression has no axis for the batch.
            return [values[name][0] if values[name].ndim > 2 else values[name] for name in results]

        return run


def _reading_size(size: Size | None, stride: int | None) -> Size:
    """The size at which to read a file that leaves it open: the usual one, or the next that its stride divides.

    The `size` that was asked for is used only if the stride is unknown, as it may have fewer cells than a TopK takes.
    """
    if size and not stride:
        return size
    side = _USUAL_SIDE + -_USUAL_SIDE % (stride or 1)
    return side, side


def _refuse_one_hot_selection(tail: Sequence[NodeProto], opset: int) -> None:
    """Refuse a tail that gathers its best boxes as PyTorch does in early opsets: by products with one-hot tensors.

    At 640x640 with 80 classes, one such product has 200 million values.
    """
    ops = {node.op_type for node in tail}
    if opset < _OPSET_WITH_GATHER_ELEMENTS and {"TopK", "OneHot"} <= ops:
        raise UserError(
            f"at opset {opset} it selects its best boxes with one-hot tensors, so its decoding cannot be checked. "
            f"Export it with opset={_OPSET_WITH_GATHER_ELEMENTS} or later."
        )


def _without_resizing(tensor: ValueInfoProto, shape: Shape) -> np.ndarray:
    """The value of one of Paddle's further inputs, `scale_factor` or `im_shape`, for a picture that was not resized."""
    dtype = helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)
    row = (1, 1) if "scale" in tensor.name else (shape.height, shape.width)
    return np.array([row], dtype)


def _refuse_non_finite(graph: Graph) -> None:
    """Refuse a graph that has NaN or an infinity among its parameters."""
    for conv in graph.convs:
        if not (np.isfinite(conv.weights).all() and np.isfinite(conv.bias_or_zeros).all()):
            raise UserError(f"{conv.name} has NaN or infinite values. Training diverged: use an earlier copy.")
