"""The places of a model: every anchor of every cell of every head, in one list."""

from collections.abc import Mapping, Sequence

import numpy as np

from yolo2dpu.board.model.description import Description

Logits = dict[str, np.ndarray]  # by role, as [places, channels]


class Places:
    """Where each place lies in the input, and where its logits lie in the outputs."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._heads = range(len(description.heads))
        priors = [description.priors(head) for head in self._heads]
        counts = [each[..., 0].size for each in priors]
        self._ends = np.cumsum(counts)
        self.priors = np.concatenate([each.reshape(-1, each.shape[-1]) for each in priors])
        self.strides = np.repeat([description.stride(head) for head in self._heads], counts)
        cells = np.concatenate([np.indices(each.shape[:3]).reshape(3, -1) for each in priors], axis=1)
        rows, columns, _ = cells
        # The middle of each place's cell, as [x and y, places].
        self.centres = ((np.stack([columns, rows]) + 0.5) * self.strides).astype(np.float32)

    def logits(self, outputs: Sequence[np.ndarray]) -> Logits:
        """The logits in one image's outputs."""
        by_head = [self._description.logits(head, outputs) for head in self._heads]
        return {
            role: np.concatenate([each[role].reshape(-1, each[role].shape[-1]) for each in by_head])
            for role in by_head[0]
        }

    def as_outputs(self, logits: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The outputs that have those logits, or the outputs' gradients from those of the logits."""
        outputs = [np.zeros(shape, np.float32) for shape in self._description.shapes]
        by_head = {role: np.split(values, self._ends[:-1]) for role, values in logits.items()}
        for head in self._heads:
            for role, view in self._description.logits(head, outputs).items():
                view[:] = by_head[role][head].reshape(view.shape)
        return outputs

    def near(self, middles: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Whether each place's centre is within `reach` of each point of `middles`, as [points, places].

        `reach` holds in x and in y, and is broadcast to [points, 2, places].
        """
        distances = np.abs(self.centres - middles.astype(np.float32)[..., None])
        is_near = distances < reach
        return np.asarray(is_near[:, 0] & is_near[:, 1])
