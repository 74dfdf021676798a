"""calibration.npz and finetune.npz of release 1.1, which held only the integers, by the names of their layers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from yolo2dpu.calibration.positions import Positions, placed
from yolo2dpu.network.graph import Conv, Graph, Weighted


def with_integers(graph: Graph, positions: Positions, path: Path) -> Graph:
    """The quantized graph that has the layers of the float `graph`, these positions, and the file's integers."""
    with np.load(path) as stored:
        arrays = {name: values.astype(np.float32) for name, values in stored.items()}

    def filled(layer: Weighted) -> Weighted:
        """The layer with its stored integers. A piecewise-linear activation was stored as a 1x1 convolution."""
        weights = arrays[f"{layer.name}:weights"]
        if isinstance(layer, Conv):
            return replace(layer, weights=weights, bias=arrays.get(f"{layer.name}:bias"))
        return replace(layer, slopes=weights[0, 0], breakpoints=arrays[f"{layer.name}:knees"])

    graph = graph.replacing(placed(layer, positions) for layer in graph.layers)
    return graph.replacing(map(filled, graph.weighted))
