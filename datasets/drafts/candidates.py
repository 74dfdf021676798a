"""The pictures to draft: those of a source that have no labels yet, each once."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yolo2dpu.common.files import sha256_of
from yolo2dpu.datasets.drafts.background import FOR_DRAFTING, FOR_TRAINING
from yolo2dpu.datasets.drafts.batch import Batch, mark_of
from yolo2dpu.datasets.drafts.frames import save_distinct_frames
from yolo2dpu.datasets.drafts.locating import locate_truth, original_names, with_batches
from yolo2dpu.datasets.drafts.truth import OnlyDrafts, read_truth
from yolo2dpu.datasets.images import Photo
from yolo2dpu.datasets.labels.layout import Layout, find_layout
from yolo2dpu.datasets.labels.splits import Purpose
from yolo2dpu.datasets.listing import videos_among
from yolo2dpu.datasets.sampling import first_readable

_PURPOSES: tuple[Purpose, ...] = "train", "valid", "test"


class Candidate(NamedTuple):
    """A picture to draft."""

    photo: Photo
    origin: str  # the user's picture, or the frame of their video
    origin_sha256: str  # which is the photo's own, unless that is an earlier batch's copy


class Candidates(NamedTuple):
    """The pictures of a source that are to be drafted, and how many others it has."""

    pictures: list[Candidate]
    labelled: int
    waiting: int  # drafted before
    notes: list[str]


def find_candidates(
    source: Path,
    labels: Path | None,
    batches: Sequence[Batch],
    known: Sequence[Photo],
    model_digest: str,
    most_frames: int,
    folder: Path,
) -> Candidates:
    """Find the pictures of `source` that have no labels, and that the model of this digest has not drafted yet.

    labels: where the source's labels are, if not in one of the usual places.
    batches: the earlier ones. Their checked pictures are labelled.
    known: labelled pictures from elsewhere. Copies of them are labelled too.
    most_frames: how many frames of videos to look at. They are saved under `folder`.
    """
    every = find_layout(source, "all")
    videos = videos_among(every.pictures)
    # A video's labels go by the names of frames that `data` has saved, and those are among the `known`.
    layouts = [Layout(every.root, [])] if videos else [find_layout(source, purpose) for purpose in _PURPOSES]
    labelled_paths, all_batches = _labelled_pictures(layouts, None if videos else labels, batches)
    drafts = {mark: draft for batch in all_batches for mark, draft in batch.drafts.items()}

    def origin_sha256(path: str, sha256: str) -> str:
        """The checksum that a picture shares with every batch's copy of it."""
        mark = mark_of(path)
        return drafts[mark].origin_sha256 if mark in drafts else sha256

    listed = dict.fromkeys(path for layout in [every, *layouts] for path in layout.pictures)
    stills = [path for path in listed if path not in videos and path not in labelled_paths]
    # Training may have taken some of these for background, for lack of labels.
    still_paths = {Path(path).resolve() for path in stills}
    known_elsewhere = [photo for photo in known if photo.path.resolve() not in still_paths]
    labelled = {origin_sha256(path, sha256_of(Path(path))) for path in labelled_paths}
    labelled |= {origin_sha256(str(photo.path), photo.sha256) for photo in known_elsewhere}
    same_model = [batch for batch in all_batches if batch.record.model_digest == model_digest]
    waiting = {draft.origin_sha256 for batch in same_model for draft in batch.record.drafts} - labelled

    frames, notes = save_distinct_frames(videos, known, most_frames, folder)
    origins = frames | dict(zip(stills, original_names(stills), strict=True))
    found: dict[str, Candidate] = {}
    for photo in _readable([*stills, *frames], source, notes):
        identity = origin_sha256(str(photo.path), photo.sha256)
        found.setdefault(identity, Candidate(photo, origins.get(str(photo.path), str(photo.path)), identity))
    return Candidates(
        [each for identity, each in found.items() if identity not in labelled and identity not in waiting],
        labelled=len(listed.keys() & labelled_paths) + len(found.keys() & labelled),
        waiting=len(found.keys() & waiting),
        notes=every.notes + notes,
    )


def _labelled_pictures(
    layouts: Sequence[Layout], labels: Path | None, batches: Sequence[Batch]
) -> tuple[set[str], list[Batch]]:
    """The paths of the pictures that have true labels, in a set's layouts for each purpose and in some batches.

    Also returns those batches with any that lie inside the set.
    """
    paths: set[str] = set()
    all_batches = {batch.record.id: batch for batch in batches}
    seen = set()
    for purpose, own_layout in zip(_PURPOSES, layouts, strict=False):
        layout = with_batches(own_layout, batches)
        files = locate_truth(layout, labels, purpose)
        all_batches |= {batch.record.id: batch for batch in files.batches}
        if files and (layout.split, files.split) not in seen:
            # Checked drafts join the training split, so they cannot replace the background of another.
            rule = FOR_DRAFTING if purpose == "train" else FOR_TRAINING
            with suppress(OnlyDrafts):
                paths |= read_truth(layout, files, rule, (), {}).pictures.keys()
        seen.add((layout.split, files.split))
    return paths, list(all_batches.values())


def _readable(paths: Sequence[str], source: Path, notes: list[str]) -> list[Photo]:
    """Those of some pictures that decode. A note on each of the others is added to `notes`."""
    if not paths:
        return []
    sample = first_readable(paths, len(paths), f"{source} that lack labels")
    notes += [note for note in sample.notes if note not in sample.warnings]  # those are about calibration
    return sample.photos
