"""How many cycles refinement spends on accuracy when the user does not say."""

from yolo2dpu.dpu.cycles import layer_cycles
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.network.model import Model

_MOST_ADDED = 0.25
_CAMERA_CYCLES = 4_125_000  # by the layers: 27.5 ms at 150 MHz, which leaves the compiled program under 30


def default_widening(model: Model, dpu: Dpu) -> float:
    """The share of cycles to add to a float model, which leaves it quicker than a camera.

    Only a model with piecewise-linear activations gets any, since it rounds twice in each layer. One that runs on
    tiles has no time to spare.
    """
    if not model.graph.piecewise or model.tiling:
        return 0
    spare = _CAMERA_CYCLES / layer_cycles(model.graph, dpu) - 1
    return min(max(spare, 0), _MOST_ADDED)
