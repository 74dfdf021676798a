"""Building the candidates that can win, the most promising first, for as long as there is time."""

from contextlib import suppress

from yolo2dpu.common.checkpoints import Arrays
from yolo2dpu.common.console import as_points, say
from yolo2dpu.common.deadline import OutOfTime, check_time, seconds_left, time_limit
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.schemas.fit import Candidate
from yolo2dpu.pipeline.evaluation.box_rows import from_arrays
from yolo2dpu.pipeline.search.building import Option
from yolo2dpu.pipeline.search.context import Search
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.sizes import Variant, input_size, promising_variants, widened

_FEWEST = 3  # candidates that are built if there is time, since a float score only hints at the int8 one
_MOST = 6  # once one is fast enough, and without sizes=
_WITHIN_REACH = 0.98  # a float score under this share of the best int8 one cannot win
_NEAR_THE_RATE = 1.1  # an estimate within this factor of the rate is checked by compiling, before a build is risked
_SCREENING_SHARE = 0.3  # of the time that is left, for one round of float scores


class Candidates:
    """The int8 models that a search has built from some float ones, which are given best first."""

    def __init__(self, search: Search, sources: list[FloatModel]) -> None:
        self._search = search
        self._sources = sources
        self._failures: dict[Option, str] = {}
        self.built: dict[Option, Candidate] = {}

    @property
    def best(self) -> Option | None:
        """The most accurate candidate whose compiled program reaches the rate, and of two such the faster."""
        fast_enough = [option for option, candidate in self.built.items() if candidate.fps >= self._search.fps]
        return max(fast_enough, key=lambda option: (self.built[option].score, self.built[option].fps), default=None)

    def build_all(self) -> None:
        """Build candidates until none is left that can win, or that there is time for.

        Raises `OutOfTime` if the time was too short for even one.
        """
        search = self._search
        with suppress(OutOfTime):
            while options := self._next():
                for option in options:
                    say(f"  Building {option} in int8.")
                results = search.builder.build(options)
                for option, result in results.items():
                    self._add(option, result)
                if len(results) < len(options):
                    search.note("The time ran out while a candidate was built. Raise fit_minutes= to finish it.")
                    break
        if self._failures and not self.built:
            option, failure = next(iter(self._failures.items()))
            raise UserError(f"{option} cannot be built: {failure}")
        if not self.built:
            raise OutOfTime

    def _next(self) -> list[Option]:
        """What to build now: the most promising option that there is time for, or for a cluster several."""
        search = self._search
        while True:
            wanted = self._worth_building()
            options = list(filter(self._has_time_for, wanted))
            if wanted and not options:
                search.note(f"There was no time for {len(wanted)} more candidate(s). Raise fit_minutes= to build them.")
            if not options or not self._is_doubtful(options[0]):
                return options if search.settings.scheduler else options[:1]
            source, variant = options[0]
            source.cycles.compile(variant.size)  # which may change what is worth building

    def _has_time_for(self, option: Option) -> bool:
        """Whether an option is foreseen to be built in time. Until one is fast enough, any is worth the attempt."""
        builder = self._search.builder
        return not self.best or builder.has_built(option) or builder.seconds(option) < seconds_left()

    def _is_doubtful(self, option: Option) -> bool:
        """Whether an option only just reaches the rate, by an estimate that rests on another size's program."""
        search = self._search
        if option.variant.prune or option.source.cycles.is_compiled(option.variant.size):
            return False
        return search.fps <= search.stages(option).fps < _NEAR_THE_RATE * search.fps

    def _worth_building(self) -> list[Option]:
        """The options that are not built yet and may be, the most promising first."""
        search = self._search
        tried = {*self.built, *self._failures}
        options = [option for option in self._ranked() if option not in tried]
        if search.settings.sizes:
            return options
        if not self.best:
            return options[: _MOST - len(tried)] if len(tried) < _MOST else self._last_resort(tried)
        to_beat = _WITHIN_REACH * self.built[self.best].score
        can_win = [each for each in options if search.scorer.float_score(each.source, each.variant.size) >= to_beat]
        wanted = list(dict.fromkeys([*can_win, *options[: max(_FEWEST - len(tried), 0)]]))
        return wanted[: max(_MOST - len(tried), 0)]

    def _last_resort(self, tried: set[Option]) -> list[Option]:
        """The best model's fastest variant, for when many others have turned out too slow."""
        fastest = self._search.fastest(self._sources[0])
        return [] if fastest in tried else [fastest]

    def _ranked(self) -> list[Option]:
        """The options by their expected scores. One is widened if it can be. Any too slow ones of sizes= come last."""
        search = self._search
        settings = search.settings
        options = self._screened([option for source in self._sources for option in self._fast_enough(source)])
        options.sort(key=search.expected_score, reverse=True)
        plain = next((option for option in options if not option.variant.prune), None)
        if plain and settings.refine and (wide := widened(plain.variant.size, search.speed_test(plain.source))):
            options.insert(min(_FEWEST - 1, len(options)), Option(plain.source, wide))
        first = self._sources[0]
        if settings.sizes:
            options += [
                Option(first, Variant(size, prune)) for prune in settings.prunes for size in search.sizes(first)
            ]
        return list(dict.fromkeys(options)) or [search.fastest(first)]

    def _fast_enough(self, source: FloatModel) -> list[Option]:
        """A model's options that are estimated to reach the rate and may be its best, the nearest to itself first."""
        search = self._search
        sizes = search.sizes(source)
        prunes = search.settings.prunes
        if search.settings.sizes:
            variants = [Variant(size, prune) for size in sizes for prune in prunes]
        else:
            variants = promising_variants(sizes, input_size(source.model), prunes, search.speed_test(source))
        options = [search.nearest(source), *(Option(source, variant) for variant in variants)]
        return list(filter(search.is_fast_enough, dict.fromkeys(options)))

    def _screened(self, options: list[Option]) -> list[Option]:
        """The options whose float scores are known, or can be had in a share of the time. The first always is."""
        scorer = self._search.scorer
        for source, variant in options[:1]:
            scorer.float_score(source, variant.size)
        with suppress(OutOfTime), time_limit(_SCREENING_SHARE * seconds_left()):
            for source, variant in options[1:]:
                if (source, variant.size) not in scorer.float_scores:
                    check_time()
                    scorer.float_score(source, variant.size)
        return [option for option in options if (option.source, option.variant.size) in scorer.float_scores]

    def _add(self, option: Option, result: Arrays) -> None:
        """Score what was built for an option, and print its figures."""
        search = self._search
        source, variant = option
        if "failure" in result:
            self._failures[option] = str(result["failure"])
            search.note(f"{option} is left out: {result['failure']}")
            return
        cycles = float(result["cycles"])
        source.cycles.learn(variant, cycles)
        stages = search.stages(option, cycles)
        score = search.scorer.score(from_arrays("boxes", result, source.model.classes))
        self.built[option] = Candidate(
            estimated_ms=stages.dpu,
            fps=stages.fps,
            limit=stages.limit,
            score=score,
            size=variant.size,
            prune=variant.prune,
            widen=variant.widen,
            tiles=source.tiles,
            training=source.training,
        )
        say(f"    {search.scorer.measure} {as_points(score)} in int8, at an estimated {stages.fps:.1f} frames a second")
