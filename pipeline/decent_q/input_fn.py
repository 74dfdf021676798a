"""The vendor's input_fn contract: a function of the user's, called with `iter=`, that returns one batch."""

import importlib
import os
import sys
import traceback
from typing import Any

import numpy as np

from yolo2dpu.common.errors import UserError


class InputFunction:
    """The user's function, imported by its name `module.function`. Its failures become `UserError`s."""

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
        """Call the function for one iteration, and return its finite float32 arrays by their nodes' names."""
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

    def batch(self, iteration: int, input_names: set[str], shape: tuple[int, int, int]) -> np.ndarray:
        """The images of one iteration. The function must feed one of `input_names` alone, with images of `shape`."""
        feed = self.feed(iteration)
        if len(feed) != 1 or not feed.keys() <= input_names:
            raise UserError(
                f"--input_fn {self._name} feeds {', '.join(map(str, feed))}. It must feed just {min(input_names)}."
            )
        (images,) = feed.values()
        if images.shape[1:] != shape:
            wanted = ",".join(map(str, shape))
            raise UserError(
                f"--input_fn {self._name} gave the shape {images.shape} at iter={iteration}. It must give ?,{wanted}."
            )
        return images

    def _failure(self, what: str, error: Exception) -> UserError:
        """The error for an exception from the user's code, with the first line of theirs that it passed through."""
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename.startswith(os.getcwd()) and frame.filename != __file__
        ]
        place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        return UserError(f"--input_fn {self._name} {what}{place}: {type(error).__name__}: {error}. Correct it.")
