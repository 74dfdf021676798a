"""Labelled pictures as training takes them: shuffled, augmented, and in batches with their targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolo2dpu.board.model.detections import Detections
from yolo2dpu.board.model.preprocessing import Preprocessor
from yolo2dpu.common.machine import parallel_map
from yolo2dpu.network.arithmetic import as_float
from yolo2dpu.network.graph import Graph
from yolo2dpu.network.model import Model
from yolo2dpu.training.augment import Augmenter
from yolo2dpu.training.targets import assign_targets

BATCH_SIZE = 4


class Example(NamedTuple):
    """A picture and its true boxes."""

    pixels: np.ndarray
    truth: Detections


@dataclass(frozen=True)
class TrainingSet:
    """Labelled pictures to learn from, and a way to evaluate a graph on others."""

    count: int
    example: Callable[[int], Example]  # by its index: BGR, with its boxes in its pixels
    score: Callable[[Graph], tuple[float, float]]  # AP and AP50, on a hold-out
    mirror: bool = True
    recolour: bool = True

    def augmented(self, preprocessor: Preprocessor, start: int, count: int, seed: int) -> list[Example]:
        """`count` augmented examples, from place `start` of the endless sequence that `seed` gives.

        Each epoch of the sequence goes through all the pictures in a new order.
        """
        augmenter = Augmenter(preprocessor, self.mirror, self.recolour)
        epochs = {number // self.count for number in range(start, start + count)}
        orders = {epoch: np.random.default_rng([seed, epoch]).permutation(self.count) for epoch in epochs}

        def augmented(number: int) -> Example:
            """The example at place `number` of the sequence."""
            epoch, place = divmod(number, self.count)
            pixels, truth = self.example(int(orders[epoch][place]))
            return Example(*augmenter(pixels, truth, np.random.default_rng([seed, epoch, place])))

        return parallel_map(augmented, range(start, start + count))

    def batch(self, model: Model, step: int, seed: int) -> list[np.ndarray]:
        """The batch for a step of training `model`: its float inputs, followed by each head's targets."""
        examples = self.augmented(model.preprocessor, step * BATCH_SIZE, BATCH_SIZE, seed)
        inputs = as_float(np.stack([example.pixels for example in examples]))
        return [inputs, *assign_targets(model, [example.truth for example in examples])]
