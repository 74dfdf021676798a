import pytest

from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.refinement.state import RefinementContext, RefinementState


@pytest.fixture(scope="session")
def state_of(images):
    """Gives the state in which refinement of a small model starts."""
    return lambda model: RefinementState(model, calibrate(model.graph, [images]), RefinementContext(images))
