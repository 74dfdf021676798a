"""The vendor's input_fn contract: a function of the user's, called with `iter=`, that returns one batch."""

import importlib
import os
import sys
import traceback
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError


class InputFunction:
    def __init__(self, name: str) -> None:
        self._name = name
        module, _, function = name.rpartition(".")
        if not module:
            raise UserError(f"--input_fn {name} names no module. Write it as module.function.")
        sys.path.append(os.getcwd())
        try:
            self._function = getattr(importlib.import_module(module), function)
        except Exception as error:
            raise self._failure("cannot be loaded", error) from None

    def feed(self, iteration: int) -> dict[str, np.ndarray]:
        try:
            result: Any = self._function(iter=iteration)
        except Exception as error:
            raise self._failure(f"failed at iter={iteration}", error) from None
        try:
            feed = {name: np.asarray(values, np.float32) for name, values in result.items()}
        except (AttributeError, TypeError, ValueError):
            raise UserError(
                f"--input_fn {self._name} must return {{node name: images of one shape}}. Correct it."
            ) from None
        if not all(values.size and np.isfinite(values).all() for values in feed.values()):
            raise UserError(
                f"--input_fn {self._name} gave no images, or NaN, at iter={iteration}. Check its image list."
            )
        return feed

    def batch(self, iteration: int, nodes: set[str], shape: tuple[int | None, ...]) -> np.ndarray:
        """The images for the one input, which goes by any of `nodes`."""
        feed = self.feed(iteration)
        if len(feed) != 1 or not feed.keys() <= nodes:
            raise UserError(
                f"--input_fn {self._name} feeds {', '.join(map(str, feed))}. It must feed just {min(nodes)}."
            )
        (images,) = feed.values()
        if images.ndim != len(shape) or any(
            side not in (None, found) for side, found in zip(shape, images.shape, strict=True)
        ):
            wanted = ",".join("?" if side is None else str(side) for side in shape)
            raise UserError(
                f"--input_fn {self._name} gave the shape {images.shape} at iter={iteration}. It must give {wanted}."
            )
        return images

    def _failure(self, what: str, error: Exception) -> UserError:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename.startswith(os.getcwd()) and frame.filename != __file__
        ]
        place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        return UserError(f"--input_fn {self._name} {what}{place}: {type(error).__name__}: {error}. Correct it.")
