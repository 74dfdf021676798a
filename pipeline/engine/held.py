"""The settings that an output folder holds for its data=, under the user's own: `fit`'s choice, or an earlier start.

They are looked up by every command and never remembered, so they cannot pass for settings that the user gave.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.earlier_trainings import earlier_settings, has_changed_to_usual_start, later_settings
from yolo2dpu.pipeline.artifacts.schemas.base import Stored
from yolo2dpu.pipeline.artifacts.schemas.fit import Choice, Fit
from yolo2dpu.pipeline.engine.places import with_paths_from_here
from yolo2dpu.pipeline.settings import DARKNET_START, NO_TILES, USUAL_START, Settings, as_typed, restored, validated

# What a search decides. The rest of its choice is carried over from the settings that it was given.
_CHOSEN = "model", "size", "run_size", "tiles", "minutes", "epochs", "prune", "widen"
_ANOTHER_TRAINING = "model", "size"  # with another value of either, nothing of the choice is left
ENDING = "size", "prune"  # to type one is to overrule the choice, even with the value that the search was given
# Overriding the first drops the chosen value of the second.
_DISPLACES = {"epochs": "minutes", "minutes": "epochs", "prune": "widen"}


@dataclass(frozen=True)
class Held:
    """A command's settings, after the folder has added those that it holds."""

    values: Mapping[str, Any]
    overriding: tuple[str, ...] = ()  # the user's settings that take the place of `fit`'s
    lines: tuple[str, ...] = ()  # which tell the user

    def adding(self, values: Mapping[str, Any], *lines: str) -> "Held":
        """The same with more settings, and with the lines that tell of them."""
        return replace(self, values={**self.values, **values}, lines=(*self.lines, *lines))


class FitOutcome(Stored):
    """The little of fit.json that bears on other tasks, which is quick to check."""

    FILE = Fit.FILE
    fps: float
    choice: Choice | None = None


@dataclass(frozen=True)
class _Choice:
    """What `fit` was asked and what it chose, with paths that are spelt from this working folder."""

    fps: float
    asked: Settings
    chosen: Settings
    values: Mapping[str, Any]  # those of `chosen` that were stored


def held_for_data(
    own: Settings,
    values: Mapping[str, Any],
    typed: Collection[str],
    overriding: Collection[str],
    never: Collection[str],
) -> Held:
    """Add what the output folder holds for data= to the user's settings, which are `values`, and validated `own`.

    `typed` names those on the command line, `overriding` those that overrode the choice in an earlier command, and
    `never` those that a folder must not set.
    """
    if not own.data:
        return Held(values)
    held = Held(values)
    if choice := _choice_for(own, never):
        insisted = {*overriding, *(name for name in ENDING if name in typed)}
        held = _with_choice(choice, own, values, insisted)
    return _as_trained_earlier(held, validated(held.values, held.values))


def _as_trained_earlier(held: Held, settings: Settings) -> Held:
    """Add what the folder's trainings of an earlier release took for granted: their starting model, and no tiles."""
    out = settings.out
    earlier = earlier_settings(out)
    is_from_tiny = any(each.model == DARKNET_START for each in earlier)
    if is_from_tiny and not settings.model and not has_changed_to_usual_start(out):
        settings = settings.model_copy(update={"model": DARKNET_START})
        command = f"train {as_typed(settings, ['data'])} model={USUAL_START}"
        held = held.adding(
            {"model": DARKNET_START},
            f"{out} was trained from {DARKNET_START}, and goes on with it, in new trainings too.",
            f"  (`{command}` starts from today's default, and keeps both.)",
        )
    if "tiles" in held.values or not any(_asks_for_the_same_training(settings, each) for each in earlier):
        return held
    if any(_asks_for_the_same_training(settings, each) and not each.tiles for each in later_settings(out)):
        return held  # it has been trained again, with tiles left to the data
    line = "An earlier release trained it with tiles=no, which holds. (`-a train tiles=` trains anew, and may tile.)"
    return held.adding({"tiles": NO_TILES}, line)


def _asks_for_the_same_training(first: Settings, second: Settings) -> bool:
    """Whether two sets of settings agree on the main ones of training. Files go by name, as they may have moved."""

    def main_ones(settings: Settings) -> list[object]:
        """What is compared."""
        files = [Path(str(place)).name for place in (settings.start, settings.data)]
        return [*files, settings.size, settings.epochs or settings.minutes, settings.seed]

    return main_ones(first) == main_ones(second)


def as_fit_was_asked(settings: Settings) -> Settings:
    """The settings with whatever `fit` chose put back as it was asked, so that its own result does not outdate it."""
    choice = _choice_for(settings)
    if not choice:
        return settings
    from_choice = [name for name in _CHOSEN if getattr(settings, name) == getattr(choice.chosen, name)]
    return settings.model_copy(update={name: getattr(choice.asked, name) for name in from_choice})


def _choice_for(settings: Settings, never: Collection[str] = ("out",)) -> _Choice | None:
    """Read the folder's choice without the settings in `never`. None if it has none for this data=."""
    out = settings.out
    if not (settings.data and (out / Fit.FILE).is_file()):
        return None
    damaged = UserError(f"{out / Fit.FILE} is damaged or is from a newer yolo2dpu. Delete it, or run `fit` again.")
    try:
        fit = FitOutcome.read(out)
    except UserError:
        raise damaged from None
    stored = fit.choice
    if not stored:
        return None

    def usable(values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of some stored settings that are known and allowed."""
        allowed = {name: value for name, value in values.items() if name in Settings.model_fields and name not in never}
        restored(allowed, out)
        return with_paths_from_here(allowed, stored, out)

    try:
        values = usable(stored.settings)
        choice = _Choice(fit.fps, restored(usable(stored.asked), out), restored(values, out), values)
    except ValidationError:
        raise damaged from None
    return choice if _is_same("data", settings, choice.chosen) else None


def _with_choice(choice: _Choice, own: Settings, values: Mapping[str, Any], insisted: Collection[str]) -> Held:
    """Lay a choice under the user's settings, or set it aside if they ask for another training.

    A setting that is as the search was given it yields to the choice, unless it is among the `insisted`.
    """

    def overrides(name: str) -> bool:
        """Whether the user's value of a setting takes the place of the choice's."""
        is_dropped = name in _CHOSEN and values[name] in ("", None)  # an empty value returns to the choice
        if is_dropped or _is_same(name, own, choice.chosen):
            return False
        return name in insisted or not _is_same(name, own, choice.asked)

    overriding = tuple(name for name in values if name in (*_CHOSEN, *choice.values) and overrides(name))
    lines: tuple[str, ...]
    title = f"fit's choice for {choice.fps:g} frames a second"
    if ending := [name for name in overriding if name in _ANOTHER_TRAINING]:
        way_back = f"With {' '.join(f'{name}=' for name in ending)} and no value it holds again"
        if "model" in ending:  # an empty model= asks for the demo
            way_back = f"With {as_typed(own, ['data'])} alone it holds again"
        lines = (
            f"{title} is set aside for {as_typed(own, ending)}.",
            f"  ({way_back}. run_size= runs its model at another size, with no training.)",
        )
        return Held(values, overriding, lines)

    displaced = {*overriding, *(_DISPLACES.get(name) for name in overriding)}
    from_choice = {name: value for name, value in choice.values.items() if name not in {*displaced, "data"}}
    from_user = {name: value for name, value in values.items() if name not in _CHOSEN or name in overriding}
    words = as_typed(choice.chosen, [name for name in _CHOSEN if from_choice.get(name)])
    if replaced := [name for name in overriding if name in _CHOSEN]:
        lines = (f"Going on with {as_typed(own, replaced)}, and with the rest of {title}: {words}",)
    else:
        lines = (
            f"Going on with {title}: {words}",
            "  (size=, prune= or model= overrules it, and `clean fit` drops it.)",
        )
    return Held({**from_user, **from_choice}, overriding, lines)


def _is_same(name: str, first: Settings, second: Settings) -> bool:
    """Whether two sets of settings agree on one. Two spellings of a path agree."""
    values = [getattr(settings, name) for settings in (first, second)]
    if name in ("data", "model") and all(values):
        values = [Path(value).resolve() for value in values]
    return bool(values[0] == values[1])
