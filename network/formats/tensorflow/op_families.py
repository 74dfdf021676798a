"""The names of TensorFlow's ops, grouped by what they do, and the few names that we add to them."""

from yolo2dpu.network.graph import Smooth

CONVOLUTIONS = {"Conv2D", "DepthwiseConv2dNative", "MatMul"}
BATCH_NORMS = {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
ADDITIONS = {"BiasAdd", "Add", "AddV2"}
ARITHMETIC = ADDITIONS | {"Sub", "Mul", "RealDiv"}
POOLS = {"MaxPool", "AvgPool", "Mean"}

# TensorFlow writes each of these as several ops, for which activation_patterns.py puts one of ours.
GATED_ACTIVATIONS: dict[str, Smooth] = {"Silu": "silu", "Mish": "mish", "HardSwish": "hardswish"}
ACTIVATIONS = {"Relu", "Relu6", "LeakyRelu", *GATED_ACTIVATIONS}

# The op that attention_pattern.py puts for the several of a head of attention. It reads queries, keys and values.
ATTENTION = "Attention"

# How the op of a Keras activation that we do not support begins. The activation's name follows.
KERAS_ACTIVATION = "Keras activation"
# An attribute that is true on an unsupported Keras layer which must be refused, and never cut off as decoding.
PART_OF_NETWORK = "part_of_network"
