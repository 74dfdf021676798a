"""Sharing the time for training by successive halving: short trials of many plans, and a long training of the best."""

import math
from collections.abc import Callable

import numpy as np

from yolo2dpu.common.console import as_points, say
from yolo2dpu.common.deadline import OutOfTime, check_time, now, seconds_left, time_limit
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.privacy import without_folders
from yolo2dpu.pipeline.search.building import Option
from yolo2dpu.pipeline.search.context import Search
from yolo2dpu.pipeline.search.float_model import FloatModel
from yolo2dpu.pipeline.search.sizes import input_size
from yolo2dpu.pipeline.search.survey import Plan
from yolo2dpu.pipeline.search.trainer import Trainer

# The time that is set aside for building in int8: this share, or more if one candidate needs that, up to a limit.
_BUILDING_SHARE = 0.3
_MOST_BUILDING_SHARE = 0.6
_LEAST_BUILDING_SHARE = 0.2  # at which a training that overruns is stopped
_SAFETY = 1.5  # on a candidate's foreseen time
# Shares of the time for training.
_TRIALS_SHARE = 0.45
_FIRST_ROUND_SHARE = 0.25
_MOST_TRIALS_SHARE = 0.6  # at which a trial is stopped

_MOST_PLANS = 8
_MOST_FINALISTS = 3
_SHORTEST_TRIAL = 0.5  # minutes, in which a nano model learns from about 400 examples on two cores
_TRIALS_IN_A_SEARCH = 50  # a first trial takes this part of fit_minutes=, if that is longer
_TRIALS_IN_A_FINAL = 4  # and no more than this part of the longest training
_FINALS_IN_A_SEARCH = 4  # the longest training may take this part of fit_minutes=, unless minutes= is given
_USUAL_OVERHEAD = 10  # seconds, to read a model, save it and score it, until a training has shown more
_NEARLY_AS_LONG = 0.7  # a training of this share of a length is not repeated at that length
_FAVOUR = 1.05  # on the first starting model's trial scores
_SHORTEST_FINAL = 0.2  # minutes


class Halving:
    """Trains plans in rounds. A length is in minutes, or with epochs= in epochs."""

    def __init__(self, search: Search, starts: list[FloatModel], plans: list[Plan]) -> None:
        self._search = search
        self._settings = search.settings
        self._trainer = Trainer(search.job)
        self._plans = plans
        self._models = self._trainer.earlier(starts)
        self._error: UserError | None = None  # of the last training that failed
        self._overhead = float(_USUAL_OVERHEAD)
        self._last_seconds = 0.0  # that the last training took
        left = seconds_left()
        one_build = _SAFETY * search.builder.seconds(Option(plans[0].start, search.largest(plans[0].start)[0]))
        one_build = min(one_build, _MOST_BUILDING_SHARE * left)
        self._for_building = max(_BUILDING_SHARE * left, one_build)
        self._for_training = left - self._for_building
        self._least_for_building = max(_LEAST_BUILDING_SHARE * left, one_build)

    def run(self) -> list[FloatModel]:
        """Train, and return the trained models, with the folder's earlier ones, by their expected scores.

        Raises `OutOfTime` if no training was finished in time.
        """
        with time_limit(_MOST_TRIALS_SHARE * self._for_training):
            ranked, length = self._trials()
        with time_limit(seconds_left() - self._least_for_building):
            self._finals(ranked, length)
        if not self._models:
            raise self._error or OutOfTime
        return sorted(dict.fromkeys(self._models), key=self._expected_score, reverse=True)

    def _trials(self) -> tuple[list[Plan], float]:
        """Run the rounds of trials. Return the plans, best first, and the last round's length, which is 0 for none."""
        ranked = self._plans
        ends = now() + _TRIALS_SHARE * self._for_training
        length = self._first_length()
        done = 0.0
        count = self._how_many(min(len(ranked), _MOST_PLANS), length, _FIRST_ROUND_SHARE * self._for_training)
        untried = ranked[max(count, 1) :]
        if untried:
            self._search.note(f"There was no time for a trial of {', '.join(map(str, untried))}.")
        while count >= 2:
            ranked = self._round(ranked[:count], length) + ranked[count:]
            done = length
            length *= 2
            is_short = 2 * length <= self._longest() and seconds_left() > 0
            count = self._how_many(math.ceil(count / 2), length, ends - now()) if is_short else 0
        return ranked, done

    def _round(self, plans: list[Plan], length: float) -> list[Plan]:
        """Give each plan a trial, and return the plans, best first."""
        scores: dict[Plan, float] = {}
        try:
            for plan in plans:
                if model := self._train(plan, length):
                    scores[plan] = self._expected_score(model)
        except OutOfTime:
            self._search.note("The trials took longer than foreseen, so some are left out. Raise fit_minutes=.")
        return self._ranked(plans, scores)

    def _ranked(self, plans: list[Plan], scores: dict[Plan, float]) -> list[Plan]:
        """Plans by their trials' scores. The first starting model wins a close contest, and is never below second.

        A short trial favours a model that learns quickly over one that ends higher, and the list's order knows better.
        """
        favoured = [plan for plan in plans if plan.start.cycles is self._plans[0].start.cycles]
        weighted = {plan: score * (_FAVOUR if plan in favoured else 1) for plan, score in scores.items()}
        ranked = sorted(plans, key=lambda plan: weighted.get(plan, -1), reverse=True)
        best_favoured = [plan for plan in ranked if plan in favoured][:1]
        return list(dict.fromkeys([ranked[0], *best_favoured, *ranked]))

    def _finals(self, ranked: list[Plan], trial_length: float) -> None:
        """Train the best plan for as long as there is time, and the next ones too if that is for the full length."""
        longest = self._longest()
        length = longest if self._settings.epochs else self._decided("final length", self._affordable_length)
        if self._models and trial_length >= _NEARLY_AS_LONG * length:
            return
        for rank, plan in enumerate(ranked[:_MOST_FINALISTS]):
            if rank and not self._has_time_for(length):
                return
            if self._has_trained(plan, _NEARLY_AS_LONG * length):
                continue
            try:
                self._train(plan, length)
            except OutOfTime:
                self._search.note(f"The time ran out in the training of {plan}. Raise fit_minutes= to go on with it.")
                return

    def _train(self, plan: Plan, length: float) -> FloatModel | None:
        """Train one plan and print its score, or return None with a note if it fails, as by learning nothing."""
        check_time()
        by_epochs = bool(self._settings.epochs)
        say(f"  Training {plan} for {length:g} {'epoch(s)' if by_epochs else 'min'}.")
        settings = plan.settings.model_copy(update={"epochs": int(length)} if by_epochs else {"minutes": length})
        began = now()
        try:
            model = self._trainer.train(plan.start, settings)
        except UserError as error:
            self._error = error
            self._search.note(f"A training of {plan} failed: {without_folders(str(error), settings)}")
            return None
        self._models.append(model)
        score = self._search.scorer.float_score(model, plan.size)
        say(f"    {self._search.scorer.measure} {as_points(score)} in float")
        self._last_seconds = now() - began
        if not by_epochs:
            self._overhead = max(self._overhead, self._last_seconds - 60 * length)
        return model

    def _expected_score(self, model: FloatModel) -> float:
        """The score that a trained model is expected to have, once it is made fast enough."""
        return self._search.expected_score(self._search.nearest(model))

    def _has_trained(self, plan: Plan, least_length: float) -> bool:
        """Whether there is a model of a plan that was trained for at least that long."""
        for model in self._models:
            assert model.training
            length = model.training.epochs if self._settings.epochs else model.training.minutes
            is_of_plan = model.cycles is plan.start.cycles and model.tiles == plan.start.tiles
            if is_of_plan and input_size(model.model) == plan.size and (length or 0) >= least_length:
                return True
        return False

    def _longest(self) -> float:
        """The length that no training goes beyond."""
        settings = self._settings
        if settings.epochs:
            return settings.epochs
        if "minutes" in settings.model_fields_set:
            return settings.minutes
        return max(settings.minutes, settings.fit_minutes / _FINALS_IN_A_SEARCH)

    def _first_length(self) -> float:
        """The length of the first round's trials. It depends on no clock, so a later search finds them done."""
        if self._settings.epochs:
            return max(self._settings.epochs // _TRIALS_IN_A_FINAL, 1)
        wanted = max(_SHORTEST_TRIAL, self._settings.fit_minutes / _TRIALS_IN_A_SEARCH)
        return float(f"{min(wanted, self._longest() / _TRIALS_IN_A_FINAL):.2g}")

    def _affordable_length(self) -> float:
        """The minutes that a training may take if it begins now."""
        seconds = self._seconds_to_train() - self._overhead
        return min(self._longest(), max(math.floor(seconds / 6) / 10, _SHORTEST_FINAL))

    def _seconds_to_train(self) -> float:
        """What is left of the time for the final trainings, which ends before their limit does."""
        return seconds_left() - (self._for_building - self._least_for_building)

    def _has_time_for(self, length: float) -> bool:
        """Whether another training as long as the last would leave the time that is set aside for building."""
        seconds = self._last_seconds if self._settings.epochs else 60 * length + self._overhead
        return seconds < self._seconds_to_train()

    def _how_many(self, most: int, length: float, seconds: float) -> int:
        """How many trials of a length there is time for in `seconds`, up to `most`. An epoch's time is not foreseen."""
        if self._settings.epochs:
            return most
        affordable = self._decided(f"trials of {length:g}", lambda: seconds // (60 * length + self._overhead))
        return min(most, int(affordable))

    def _decided(self, question: str, decide: Callable[[], float]) -> float:
        """A number that depends on the clock. An interrupted search keeps it, and so asks for the same trainings."""
        return float(self._search.job.checkpoints.remember(question, lambda: {"value": np.array(decide())})["value"])
