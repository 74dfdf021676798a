import pytest

from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.refinement.state import RefinementContext, RefinementState
from yolo2dpu.network.rewrites.piecewise import with_smooth_activations


@pytest.fixture(scope="session")
def state_of(images):
    """Gives the state in which refinement of a small model starts."""

    def start(model):
        teacher = model.with_graph(with_smooth_activations(model.graph))
        return RefinementState.start(model, calibrate(model.graph, [images]), RefinementContext(teacher, images))

    return start
