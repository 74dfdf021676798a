"""Anchors for a model that has no cfg, as the ports of YOLO keep them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class GivenAnchors:
    """anchors= and masks=, as they were typed."""

    anchors: str | Path  # numbers, or a file of them
    masks: str | None
