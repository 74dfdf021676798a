"""What `draft` records of its last run. The batches themselves are described in datasets/drafts/batch.py."""

from yolo2dpu.pipeline.artifacts.schemas.base import Count, Stored


class Drafting(Stored):
    """What became of the pictures that `draft` was given."""

    FILE = "draft.json"
    source: str
    batch: str | None  # the name of the new batch's folder, if there was anything to draft
    drafted: Count
    boxes: Count
    score: float
    labelled: Count  # pictures that have labels already
    waiting: Count  # pictures that the same model has drafted before
    left: Count  # pictures beyond draft_count=
    notes: list[str]
