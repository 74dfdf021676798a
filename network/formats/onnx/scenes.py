"""Made-up outputs of a network's heads, with a few objects in them, for a file's own decoding to be run on."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from yolo2dpu.board.model.description import BOX, CLASSES, OBJECTNESS, Description
from yolo2dpu.board.model.tasks import SEGMENT

BACKGROUND_LOGIT = -14.0
TWIN_SCORES = np.array([0.99, 0.98])
_OBJECTS = 24
_LOWEST_SCORE = 0.7
_HIGHEST_SCORE = 0.97
_OBJECTNESS_LOGIT = 4.0
_TWIN_DISTANCE = 20.0  # in cells. Boxes this large overlap by 0.95 when they are one cell apart


class Scene(NamedTuple):
    """A network's outputs, and the objects in them. Each object has a score of its own, by which it is found again."""

    outputs: list[np.ndarray]
    heads: np.ndarray  # the index of each object's head
    cells: np.ndarray  # and of its cell, row by row


def random_scene(description: Description) -> Scene:
    """A scene with objects of random places, sizes and classes in every head, and random prototypes.

    The heads take turns in the order of the scores, so that a file which keeps only the best few shows them all.
    """
    random = np.random.default_rng(0)
    outputs = background(description)
    if description.task == SEGMENT:
        outputs[-1][:] = random.normal(size=outputs[-1].shape)
    count = len(description.heads)
    free_cells = [random.permutation(np.prod(description.grid(head))).tolist() for head in range(count)]
    heads = []
    cells = []
    for number, score in enumerate(np.linspace(_HIGHEST_SCORE, _LOWEST_SCORE, _OBJECTS)):
        head = number % count
        if not free_cells[head]:
            continue
        cell = free_cells[head].pop()
        heads.append(head)
        cells.append(cell)
        for role, logits in description.logits(head, outputs).items():  # views of `outputs`
            logits[cell, 0] = _random_logits(random, role, logits.shape[-1], score)
    return Scene(outputs, np.array(heads), np.array(cells))


def _random_logits(random: np.random.Generator, role: str, channels: int, score: float) -> np.ndarray:
    """One object's logits of one role."""
    if role == CLASSES:
        return np.where(np.arange(channels) == random.integers(channels), logit(score), BACKGROUND_LOGIT)
    if role == OBJECTNESS:
        return np.array([_OBJECTNESS_LOGIT])
    logits = random.normal(0.7, 0.8, channels)
    if role == BOX:  # the near bins are favoured, since large boxes would suppress each other
        logits -= random.uniform(0.1, 1) * np.tile(np.arange(channels // 4), 4)
    return logits


def twin_outputs(description: Description) -> list[np.ndarray]:
    """Outputs in which two neighbouring cells of the last head have nearly the same box, with `TWIN_SCORES`."""
    outputs = background(description)
    logits = description.logits(len(description.heads) - 1, outputs)  # views of `outputs`
    bins = logits[BOX].shape[-1] // 4
    logits[BOX][:2, 0, bins - 1 :: bins] = _TWIN_DISTANCE  # the distance itself, or the logit of the farthest bin
    logits[CLASSES][:2, 0, 0] = logit(TWIN_SCORES)
    return outputs


def background(description: Description) -> list[np.ndarray]:
    """Outputs in which no cell has a box."""
    return [np.full(shape, BACKGROUND_LOGIT, np.float32) for shape in description.shapes]
