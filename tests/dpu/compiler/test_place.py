"""Where tensors lie in memory."""

import math

from support.graphs import small_detector
from support.kernels import compiled


def test_the_memory_of_spent_tensors_is_reused():
    kernel = compiled(small_detector())
    whole_buffers = [tensor for tensor in kernel.tensors if tensor.stride == tensor.shape.channels]
    assert kernel.io_bytes < sum(math.prod(tensor.shape) for tensor in whole_buffers)
