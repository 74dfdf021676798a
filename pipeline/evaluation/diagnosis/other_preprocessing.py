"""The other ways in which a model may have been given its pictures in training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yolo2dpu.board.model.preprocessing import GREY, LETTERBOX, STRETCH
from yolo2dpu.network.formats.families import IMAGENET
from yolo2dpu.network.model import Model
from yolo2dpu.network.pixels import Pixels, taking_rgb
from yolo2dpu.pipeline.artifacts.schemas.evaluation import Cause
from yolo2dpu.pipeline.evaluation.diagnosis.remedy import Remedy
from yolo2dpu.pipeline.settings import Settings, as_text

_USUAL_PIXELS = Pixels(), Pixels(input_range=255), IMAGENET, Pixels(mean=(0.5,), std=(0.5,))
_NEARLY_GREY = 20  # a padding this near to grey acts as grey does
# Stretching shows a sound model more pixels, which gains some a few points. That is no fault of its default resizing.
_LEAST_GAIN_OVER_DEFAULT = 0.12


def other_pixels(model: Model, settings: Settings, is_poor: bool) -> Iterator[tuple[Remedy, Model]]:
    """The model with the other channel order, and with each usual range, mean and deviation.

    One that `is_poor` gets both changes at once too, since neither may help alone.
    """
    now = model.trained_on
    channels = model.preprocessor.channels
    usual = [replace(each, channel_order=now.channel_order) for each in _USUAL_PIXELS if len(each.mean) <= channels]
    others = usual
    if channels == 3:
        order = now.reversed().channel_order
        with_both = [replace(each, channel_order=order) for each in usual if is_poor]
        others = [replace(now, channel_order=order), *usual, *with_both]
    for pixels in dict.fromkeys(others):
        if pixels != now:
            changes = _pixel_settings(now, pixels)
            cause: Cause = "channel order" if list(changes) == ["channel_order"] else "pixels"
            fault = f"It is given {now}, and seems to be trained on {pixels}."
            yield _by_settings(cause, fault, changes, settings), with_pixels(model, pixels)


def other_resizing(model: Model, settings: Settings) -> Iterator[tuple[Remedy, Model]]:
    """The model with grey padding, and with the other ways to resize a picture."""
    now = model.preprocessor.resize
    if now != STRETCH and abs(model.padding - GREY) > _NEARLY_GREY:
        fault = f"The padding of {model.padding} around its pictures does not suit it."
        yield _by_settings("padding", fault, {"padding": str(GREY)}, settings), replace(model, padding=GREY)
    for resize in LETTERBOX, STRETCH:
        if resize != now:
            fault = f"Resizing these pictures by {now} does not suit it."
            remedy = _by_settings("resize", fault, {"resize": resize}, settings)
            if not settings.resize:
                remedy = remedy._replace(least_gain=_LEAST_GAIN_OVER_DEFAULT)
            yield remedy, replace(model, resize=resize)


def with_pixels(model: Model, pixels: Pixels) -> Model:
    """The model as it would have been read for `pixels`, although its weights allow for `trained_on` already."""
    old = model.trained_on
    ratio = np.divide(old.std, pixels.std)
    # For each channel of the original network, the RGB value that the old conversion turns into the new one's result.
    gains = ratio * pixels.input_range / old.input_range
    offsets = (old.mean - ratio * pixels.mean) / old.input_range
    step = -1 if old.channel_order == "bgr" else 1
    order = "rgb" if pixels.channel_order == old.channel_order else "bgr"
    conversion = Pixels(order, 1, tuple((-offsets / gains)[::step]), tuple((1 / gains)[::step]))
    return replace(model, graph=taking_rgb(model.graph, conversion), trained_on=pixels)


def _pixel_settings(now: Pixels, wanted: Pixels) -> dict[str, str]:
    """The settings that turn one kind of pixels into another. A mean or a deviation needs the other two beside it."""
    names = ["channel_order"] if wanted.channel_order != now.channel_order else []
    if (wanted.mean, wanted.std) != (now.mean, now.std):
        names += ["input_range", "mean", "std"]
    elif wanted.input_range != now.input_range:
        names.append("input_range")
    return {name: as_text(getattr(wanted, name)) for name in names}


def _by_settings(cause: Cause, fault: str, changes: dict[str, str], settings: Settings) -> Remedy:
    """A remedy that is to give these settings."""
    typed = " ".join(f"{name}={value}" for name, value in changes.items())
    verb = "change to" if changes.keys() & settings.as_plain().keys() else "add"
    return Remedy(cause, fault, typed, f"{verb} {typed}.")
