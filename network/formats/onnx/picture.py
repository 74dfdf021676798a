"""Which input of an ONNX file is the picture, and how it is laid out."""

from itertools import takewhile
from typing import NamedTuple

from onnx import ModelProto, TensorProto, ValueInfoProto

from yolo2dpu.board.model.preprocessing import Size
from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.network.formats.onnx.cutting import depending_on
from yolo2dpu.network.graph import Shape

_LARGEST_BATCH = 16
_CHANNEL_COUNTS = 1, 3


class Picture(NamedTuple):
    """The picture that a file takes."""

    tensor: str
    shape: Shape
    batch: int
    has_batch_axis: bool
    is_channels_last: bool
    is_bytes: bool


def declared_sides(tensor: ValueInfoProto) -> list[int]:
    """The shape that a file declares for an input or an output, with 0 for each side that it leaves open."""
    return [max(side.dim_value, 0) for side in tensor.type.tensor_type.shape.dim]


def is_picture(tensor: ValueInfoProto) -> bool:
    """Whether an input has the four axes of a batch of pictures, or the three of one colour picture."""
    sides = declared_sides(tensor)
    return len(sides) == 4 or (len(sides) == 3 and 3 in (sides[0], sides[2]))


def picture_of(file: ModelProto, inputs: list[ValueInfoProto], size: Size) -> Picture:
    """Find the one picture among a file's inputs. If its sides are open, it has `size`."""
    pictures = list(filter(is_picture, inputs))
    if len(pictures) != 1:
        raise UserError("it does not take one picture. Give the model it was made from.")
    (picture,) = pictures
    sides = declared_sides(picture)
    has_batch_axis = len(sides) == 4
    batch = sides[0] if has_batch_axis else 1
    is_channels_last = _is_channels_last(file, picture)
    if is_channels_last:
        height, width, channels = sides[-3:]
    else:
        channels, height, width = sides[-3:]
    if channels not in (0, *_CHANNEL_COUNTS):
        raise UserError("it takes neither an RGB nor a grey picture. Give the model it was made from.")
    limits.enforce(batch, _LARGEST_BATCH, "its batch", "Export it with a batch of 1.")
    if not (width and height):
        width, height = size
    limits.enforce(max(width, height), limits.INPUT_SIDE, "the input's side", "Export it with a smaller one.")
    is_bytes = picture.type.tensor_type.elem_type == TensorProto.UINT8
    shape = Shape(height, width, channels or 3)
    return Picture(picture.name, shape, batch or 1, has_batch_axis, is_channels_last, is_bytes)


def _is_channels_last(file: ModelProto, picture: ValueInfoProto) -> bool:
    """Whether a picture's channels are its last axis: by its sides, or else by a Transpose before any convolution.

    A wrong guess is never read, since the first convolution then finds the pixels out of place.
    """
    first, _, last = declared_sides(picture)[-3:]
    if first or last in _CHANNEL_COUNTS:
        return first not in _CHANNEL_COUNTS
    live = depending_on(file.graph.node, [picture.name])
    ops = (node.op_type for node in file.graph.node if node.output[0] in live)
    return not last and "Transpose" in takewhile(lambda op: op != "Conv", ops)
