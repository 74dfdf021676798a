"""Holding a board's results against the simulator's, which they should equal."""

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.common.console import warn
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Evaluation, Verdict
from yolo2dpu.pipeline.evaluation.judging import objection
from yolo2dpu.pipeline.evaluation.scoring import CocoEvaluator

_LEAST_COST = 0.001  # in AP
_ROUNDING = 1e-5  # of the scores in a board's files
_CLEAR_LOSS = 0.05  # of the simulator's AP


def check_board(evaluation: Evaluation, int8: Detections, board: Detections, labels: CocoEvaluator) -> list[Verdict]:
    """Warn of the AP that a board's threshold costs, and object if the board loses more than that explains."""
    lowest = board.scores.min()
    expected = labels.score(int8[int8.scores >= lowest - _ROUNDING]).ap
    cost = (evaluation.results["int8"].ap or 0) - expected
    if cost > _LEAST_COST:
        warn(
            f"the board's threshold alone costs it {100 * cost:.1f} AP: without its scores below {lowest:.2f}, "
            f"the simulator's int8 has {100 * expected:.1f}."
        )
    ap = evaluation.results["board"].ap or 0
    if ap >= (1 - _CLEAR_LOSS) * expected:
        return []
    text = f"The board scores {100 * ap:.1f} AP, and the simulator {100 * expected:.1f} at the same threshold."
    next_step = "check that the board ran this package on all these pictures, and run its self-test."
    return [objection("The board's results are worse than the simulator's.", text, next_step, "board")]
