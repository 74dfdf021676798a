"""What the steps of one search share: its aim, its tools, and the estimates by which it ranks what is not yet built."""

import math
from functools import partial

from yolo2dpu.board.rates import Stages
from yolo2dpu.calibration.holdout import MOST_IMAGES
from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dpu.checks import require_attention_fits
from yolo2dpu.pipeline.artifacts.loaders import chosen_dpu
from yolo2dpu.pipeline.artifacts.schemas.base import Size
from yolo2dpu.pipeline.engine.task import Job
from yolo2dpu.pipeline.rates import BoardRates, cpu_work
from yolo2dpu.pipeline.search.building import Builder, Option
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.scoring import Scorer
from yolo2dpu.pipeline.search.sizes import (
    IsFastEnough,
    Variant,
    attention_fits,
    input_size,
    input_sizes,
    largest_variants,
    least_pruned,
)
from yolo2dpu.pipeline.settings import as_text

_PRUNING_LOSS = 0.2  # the share of its score that a model is expected to lose, for each share of its cycles
# The share of the time that one candidate may be foreseen to take, with and without trainings before it.
_BUILD_SHARE_WITH_DATA = 0.4
_BUILD_SHARE = 0.6


class Search:
    """One run of `fit`."""

    def __init__(self, job: Job) -> None:
        settings = job.settings
        assert settings.fps is not None
        self.job = job
        self.settings = settings
        self.fps = settings.fps
        self.dpu = chosen_dpu(settings)
        self.rates = BoardRates(settings)
        self.scorer = Scorer(settings, job.kept)
        self.builder = Builder(settings, self.scorer.images, job.kept)
        self.notes: list[str] = []  # on what was left out, and why
        pictures = ImageSet.read(settings.out / ("data/train.json" if settings.data else "dataset.json"))
        self._frame = settings.camera or _commonest_size(pictures)
        self._sizes: dict[FloatModel, list[Size]] = {}

    def note(self, text: str) -> None:
        """Print a sentence on something that is left out, and keep it for the result. It is given only once."""
        if text not in self.notes:
            self.notes.append(text)
            say(f"  {text}")

    def stages(self, option: Option, cycles: float | None = None) -> Stages:
        """The board's stages for an option whose program has those `cycles`, or else for an estimate of them."""
        source, variant = option
        work = cpu_work(source.model.resized(*variant.size))
        return self.rates.stages(work, cycles or source.cycles.estimate(variant))

    def is_fast_enough(self, option: Option) -> bool:
        """Whether an option is estimated to reach the frame rate."""
        return self.stages(option).fps >= self.fps

    def speed_test(self, source: FloatModel) -> IsFastEnough:
        """`is_fast_enough`, for the variants of one model."""
        return lambda variant: self.is_fast_enough(Option(source, variant))

    def expected_score(self, option: Option) -> float:
        """The score that an option is expected to have in int8: its float score, less what pruning usually costs."""
        source, variant = option
        return self.scorer.float_score(source, variant.size) * (1 - _PRUNING_LOSS * variant.prune)

    def sizes(self, source: FloatModel) -> list[Size]:
        """The sizes that a model may run at, largest first: sizes=, or else those of the frames' shape."""
        if source not in self._sizes:
            sizes = self._given_sizes(source) if self.settings.sizes else self._own_sizes(source)
            self._sizes[source] = sorted(sizes, key=math.prod, reverse=True)
        return self._sizes[source]

    def largest(self, source: FloatModel) -> list[Variant]:
        """A model's largest variant that is fast enough at each pruning level, the mildest first."""
        return largest_variants(self.sizes(source), self.settings.prunes, self.speed_test(source))

    def fastest(self, source: FloatModel) -> Option:
        """A model at its smallest size, and pruned hardest if that gains anything."""
        options = [Option(source, Variant(self.sizes(source)[-1], prune)) for prune in sorted(self.settings.prunes)]
        return max(options, key=lambda option: self.stages(option).fps)

    def nearest(self, source: FloatModel) -> Option:
        """The variant of a model that is fast enough and is most like the model itself, or else its fastest."""
        own = input_size(source.model)
        is_allowed = own in self.sizes(source)
        at_own_size = least_pruned(own, self.settings.prunes, self.speed_test(source)) if is_allowed else None
        if at_own_size:
            return Option(source, at_own_size)
        largest = self.largest(source)
        return Option(source, largest[0]) if largest else self.fastest(source)

    def _given_sizes(self, source: FloatModel) -> list[Size]:
        """Those of sizes= at which a model's attention fits the DPU. That it fits at none is an error."""
        given = self.settings.sizes
        fitting = list(filter(partial(attention_fits, source.model, dpu=self.dpu), given))
        if not fitting:
            require_attention_fits(source.model.resized(*min(given, key=math.prod)).graph, self.dpu)
        for size in given:
            if size not in fitting:
                self.note(f"{as_text(size)} is left out for {source.name}: its attention would not fit the DPU.")
        return fitting

    def _own_sizes(self, source: FloatModel) -> list[Size]:
        """The sizes of the frames' shape and the model's own, but for those that take too long to build."""
        sizes = input_sizes(source.model, self._frame, self.dpu)
        own = input_size(source.model)
        if own not in sizes and attention_fits(source.model, own, self.dpu):
            sizes.append(own)
        if not sizes:
            raise UserError(f"the attention of {source.name} fits the {self.dpu.name} at no size.")
        share = _BUILD_SHARE_WITH_DATA if self.settings.data else _BUILD_SHARE
        most_seconds = share * 60 * self.settings.fit_minutes
        smallest = min(sizes, key=math.prod)
        options = [Option(source, Variant(size)) for size in sizes if size != smallest]
        too_long = [option for option in options if self.builder.seconds(option) > most_seconds]
        if any(map(self.is_fast_enough, too_long)):
            self.note(f"The largest sizes of {source.name} would take too long to build. Raise fit_minutes=.")
        left_out = {option.variant.size for option in too_long}
        return [size for size in sizes if size not in left_out or (source.training and size == own)]


def _commonest_size(sample: ImageSet) -> Size:
    """The width and height that most of a set's first pictures have."""
    sizes = [photo.header().upright for photo in sample.photos[:MOST_IMAGES]]
    return max(sizes, key=sizes.count)
