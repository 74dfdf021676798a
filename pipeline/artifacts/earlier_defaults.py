"""What unset settings meant to the trainings of releases up to 1.1, whose folders go on as they were."""

from collections.abc import Mapping

from yolo2dpu.pipeline.settings import NO_TILES, Settings, as_text

# Today the data decides each of these.
_VALUES = {"mirror": True, "recolour": True, "tiles": NO_TILES}


def had_earlier_defaults(stamped: Mapping[str, str]) -> bool:
    """Whether the settings in the stamp of `data` or `train` are an earlier release's, which knew no tiles."""
    return "tiles" not in stamped


def with_earlier_defaults(settings: Settings) -> Settings:
    """The settings, with the earlier default for each of those that are left to the data."""
    unset = {name: value for name, value in _VALUES.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)


def without_earlier_defaults(typed: Mapping[str, str]) -> dict[str, str]:
    """Settings as they would be typed, less those that only spell out an earlier default."""
    return {name: text for name, text in typed.items() if name not in _VALUES or text != as_text(_VALUES[name])}


def as_stamped_earlier(stamped: Mapping[str, str]) -> dict[str, str]:
    """A stamp's settings as release 1.1 would have written them for the same training."""
    defaults = {name: as_text(value) for name, value in _VALUES.items()}
    earlier = {name: defaults.get(name, text) if text == as_text(None) else text for name, text in stamped.items()}
    if earlier.get("tiles") == defaults["tiles"]:
        del earlier["tiles"]
    return earlier
