"""Whether an ELF is the compiled form of a given model."""

import re
from pathlib import Path

import numpy as np

from yolo2dpu.board import BoardError
from yolo2dpu.board._elf import check_elf
from yolo2dpu.common._console import warn
from yolo2dpu.network._graph import Graph, Pad


def dpu_nodes(graph: Graph) -> list[str]:
    """dnnc's names for the input node, which is the first layer that computes, and then for the outputs."""
    first = next(layer for layer in graph.layers[1:] if not isinstance(layer, Pad))
    return [re.sub(r"[^A-Za-z0-9_]", "_", name) for name in (first.name, *graph.outputs)]


def check_model_elf(path: Path, kernel: str, graph: Graph) -> None:
    if not _same_bytes(path, check_elf(str(path), kernel, dpu_nodes(graph)), graph):
        warn(
            f"the parameters in {path} are not this model's: it was probably compiled from another deploy_model.pb. "
            "Compile again, or let the board's self-test decide."
        )


def has_parameters_of(path: Path, kernel: str, graph: Graph) -> bool:
    try:
        return _same_bytes(path, check_elf(str(path), kernel, dpu_nodes(graph)), graph)
    except BoardError:
        return False


def _same_bytes(path: Path, place: tuple[int, int], graph: Graph) -> bool:
    """dnnc reorders the integers and may pad them with zeros, so they are compared as a multiset."""

    def counts(values: np.ndarray) -> np.ndarray:
        blocks = np.array_split(values.ravel(), values.size // (1 << 20) + 1)
        return np.asarray(
            np.sum([np.bincount(block.astype(np.int8).view(np.uint8), minlength=256)[1:] for block in blocks], axis=0)
        )

    expected = sum(counts(conv.weights) + counts(conv.bias_or_zeros) for conv in graph.convs)
    return np.array_equal(counts(np.fromfile(path, np.int8, place[1], offset=place[0])), expected)
