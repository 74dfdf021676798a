"""A change that might mend a float model's score, and what came of trying it."""

from typing import NamedTuple

from yolo2dpu.pipeline.artifacts.schemas.evaluation import Cause
from yolo2dpu.pipeline.evaluation.diagnosis.case import Case


class Remedy(NamedTuple):
    """What would be wrong if a change helps, and how the user makes that change."""

    cause: Cause
    fault: str  # a sentence
    change: str  # to follow "With", as in "With resize=stretch, it scores ..."
    next_step: str
    names: tuple[str, ...] = ()  # the model's class names in the order that was tried, if names= can take them
    least_gain: float = 0.03  # the share of the pooled AP below which it is not worth a word


class Trial(NamedTuple):
    """A case before and after a remedy, on the same pictures."""

    remedy: Remedy
    before: Case
    after: Case

    @property
    def gain(self) -> float:
        """The pooled AP that the remedy gains."""
        return self.after.pooled.ap - self.before.pooled.ap

    def gains_over(self, share: float) -> bool:
        """Whether the remedy gains more than this share of the pooled AP that it ends with."""
        return self.gain > share * self.after.pooled.ap

    @property
    def is_worthwhile(self) -> bool:
        """Whether the remedy gains more than its least, be that chance or not."""
        return self.gains_over(self.remedy.least_gain)

    @property
    def share_lost(self) -> float:
        """The share of COCO's AP that is lost without the remedy."""
        return 1 - self.before.score.ap / self.after.score.ap if self.after.score.ap else 0

    @property
    def standard_errors(self) -> float:
        """How many standard errors the gain is, by a paired bootstrap over the pictures."""
        error = (self.after.pooled.bootstrap - self.before.pooled.bootstrap).std()
        return self.gain / max(float(error), 1e-9)

    @property
    def figures(self) -> str:
        """The AP with the remedy and without, to follow "scores"."""
        return (
            f"{100 * self.after.score.ap:.1f} AP in place of {100 * self.before.score.ap:.1f}, "
            f"on {len(self.after.photos)} pictures"
        )
