"""The numbers that the reader and the writer of ELF files share. docs/compiler.md describes the format."""

import struct

ABI = 0x20000  # of DNNDK 3.1. DNNDK 3.0's is 0x10007
NORMAL_MODE = 0
DEBUG_MODE = 1
REAL_NODE = 1
VIRTUAL_NODE = 2

# Records. Architecture, banner and each name are offsets into the section of strings.
# Architecture, banner, mode, nodes, bytes of a tensor record, of the IO region, three means, ABI, old codes.
METADATA = struct.Struct("<6I12x2I4x")
TENSOR = struct.Struct("<7IiI16x")  # role, height, width, channels, offset, size, bits, position, stride
NODE_HEAD = struct.Struct("<IIQ")  # kind, name, operations
CODE = struct.Struct("<4I")  # offset, size, name, alignment
PARAMETER = struct.Struct("<3Ii6I")  # offset, size, bits, position, name, alignment, four dimensions

CONFIGURATION_WORDS = 68
IP_TYPE_WORD = 4
DATA_BITS_WORD = 16

# The word that holds each field of a `Dpu`. The board's library refuses a model whose words are not the device's.
CONFIGURATION = {
    "register_map": 5,
    "instruction_set": 10,
    "port_bits": 15,
    "image_bank_groups": 17,
    "pixel_parallel": 18,
    "input_parallel": 19,
    "output_parallel": 20,
    "mean_depth": 25,
    "bias_depth": 26,
    "weights_depth": 27,
    "image_depth": 28,
    "channel_augmentation": 33,
    "image_mean": 34,
    "leaky_relu": 39,
    "conv_relu6": 40,
    "conv_write_parallel": 41,
    "average_pool": 46,
    "add_parallel": 51,
    "depthwise_alu_mode": 56,
    "depthwise_relu6": 57,
    "depthwise_parallel": 58,
    "misc_write_parallel": 63,
}


def section_name(part: str, kernel: str) -> str:
    """The name of the section that holds one part of a kernel, such as its "code" or its "metadata"."""
    return f".deephi.{part}.{kernel}"
