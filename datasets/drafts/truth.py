"""The labels that count as the truth: a set's own, and its drafts once a person has checked them.

Training and every figure read their labels here, so an unchecked draft is neither learnt from nor scored against.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.drafts.batch import mark_of
from yolo2dpu.datasets.drafts.checked import CHECKED, Checked
from yolo2dpu.datasets.drafts.corrections import read_corrections
from yolo2dpu.datasets.drafts.locating import TruthFiles
from yolo2dpu.datasets.labels.base import PictureLabels, ShapeKind
from yolo2dpu.datasets.labels.layout import Layout
from yolo2dpu.datasets.labels.reading import SetLabels, read_labels, with_ids


class OnlyDrafts(UserError):
    """All the labels of some pictures are a model's, and nobody has checked them."""


def read_truth(
    layout: Layout,
    files: TruthFiles,
    model_classes: Sequence[str],
    rename: Mapping[str, str],
    shape_kind: ShapeKind | None = None,
) -> SetLabels:
    """Read the labels of a layout's pictures that a person answers for. The arguments are as for `read_labels`.

    `OnlyDrafts` is raised if there are none.
    """
    truth = SetLabels({}, {}, "", [])
    unchecked: list[str] = []  # a note on each group of pictures that is left out
    if files.has_own_labels:
        drafted = {draft.origin for batch in files.batches for draft in batch.record.drafts}
        own = read_labels(files.own_layout(layout), files, model_classes, {}, shape_kind, drafted)
        truth = _without_unchecked(own, files.checked_folders(layout.root), unchecked)
    if files.batches:
        truth = _with_corrections(truth, files, unchecked)
    if not truth.pictures:
        raise OnlyDrafts(" ".join([f"{layout.root} has no labels that count as the truth.", *unchecked]))
    return replace(truth, notes=truth.notes + unchecked).renamed(rename)


def _without_unchecked(own: SetLabels, folders: Sequence[Path], notes: list[str]) -> SetLabels:
    """A set's own labels, less those that no person answers for and that no checked.txt in `folders` declares."""
    doubtful = {path: mark_of(path) for path, labels in own.pictures.items() if _is_doubtful(path, labels)}
    if not doubtful:
        return own
    declaration = Checked(*folders)
    left_out = [path for path, mark in doubtful.items() if not declaration.covers(mark.number if mark else None)]
    unopened = [path for path in left_out if own.pictures[path].author == "nobody"]
    drafted = [path for path in left_out if own.pictures[path].author != "nobody"]
    if unopened:
        notes.append(
            f"{len(unopened)} of {len(own.pictures)} pictures are listed with no box, such as {unopened[0]}. They are "
            f"taken for unlabelled, and left out. If they show only background, write `all` in {folders[0] / CHECKED}."
        )
    if drafted:
        notes.append(
            f"{len(drafted)} picture(s) are model-labelled, with no sign that a person checked them, and are left out, "
            f"such as {drafted[0]}. If you checked every one, write `all` in {folders[0] / CHECKED}."
        )
    left_out_paths = set(left_out)
    return replace(own, pictures={path: each for path, each in own.pictures.items() if path not in left_out_paths})


def _is_doubtful(path: str, labels: PictureLabels) -> bool:
    """Whether a picture's labels are not a person's, by what their file says or else by the picture's name."""
    if labels.author:
        return labels.author != "person"
    return mark_of(path) is not None


def _with_corrections(own: SetLabels, files: TruthFiles, notes: list[str]) -> SetLabels:
    """A set's own labels with those of its batches' checked pictures. `notes` gets a line on each batch's others."""
    corrections = read_corrections(files.batches, files.exports)
    checked = {path: corrections.labels[mark] for mark, path in files.drafted.items() if mark in corrections.labels}
    drafts = {mark: draft for batch in files.batches for mark, draft in batch.drafts.items()}
    checked_origins = {drafts[mark].origin_sha256 for mark in corrections.labels}
    # A picture that waits in several batches is counted in the last.
    waiting = {drafts[mark].origin_sha256: mark for mark in drafts if mark in files.drafted}
    waiting_marks = [mark for origin, mark in waiting.items() if origin not in checked_origins]
    for batch in files.batches:
        if count := sum(mark.batch_id == batch.record.id for mark in waiting_marks):
            notes.append(
                f"{count} picture(s) in {batch.folder} are model-labelled drafts that nobody has checked, and are "
                f"left out. Save your corrections in that folder, and list in its {CHECKED} those that were right."
            )
    if not checked:
        return own
    pictures = own.pictures | checked
    about = " and ".join(filter(None, [own.about, f"{len(checked)} checked draft(s)"]))
    return SetLabels(pictures, with_ids(own.categories, [], pictures), about, own.notes + corrections.notes)
