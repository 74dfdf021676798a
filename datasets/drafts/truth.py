"""The labels that count as the truth: a set's own, and its drafts once a person has checked them.

Training and every figure read their labels here, so an unchecked draft is neither learnt from nor scored against.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from yolo2dpu.common.errors import UserError
from yolo2dpu.datasets.drafts.background import BACKGROUND_FOLDER, BackgroundRule, is_among, is_in_background_folder
from yolo2dpu.datasets.drafts.batch import DraftedNames, mark_of
from yolo2dpu.datasets.drafts.checked import CHECKED, Checked
from yolo2dpu.datasets.drafts.corrections import Corrections, read_corrections
from yolo2dpu.datasets.drafts.locating import TruthFiles
from yolo2dpu.datasets.labels.base import PictureLabels, ShapeKind
from yolo2dpu.datasets.labels.layout import Layout
from yolo2dpu.datasets.labels.reading import SetLabels, lacking_labels, read_labels, with_ids


class OnlyDrafts(UserError):
    """All the labels of some pictures are a model's, and nobody has checked them."""


def read_truth(
    layout: Layout,
    files: TruthFiles,
    rule: BackgroundRule,
    model_classes: Sequence[str],
    rename: Mapping[str, str],
    shape_kind: ShapeKind | None = None,
) -> SetLabels:
    """Read the labels of a layout's pictures that a person answers for. `OnlyDrafts` is raised if there are none.

    `rule` says which pictures without labels are background. The other arguments are as for `read_labels`.
    """
    truth = SetLabels({}, {}, "", [])
    notes: list[str] = []  # on each group of pictures that is left out, or is in doubt
    corrections = read_corrections(files.batches, files.exports)
    if files.has_own_labels:
        drafts = [draft for batch in files.batches for draft in batch.record.drafts]
        drafted = DraftedNames(draft.origin for draft in drafts)
        own = read_labels(files.own_layout(layout), files, model_classes, {}, shape_kind, drafted)
        sieve = _Sieve(own, layout.root, files, rule, notes)
        truth = sieve.kept({draft.origin_sha256 for draft in drafts}, has_corrections=bool(corrections.labels))
    if files.batches:
        truth = _with_corrections(truth, files, corrections, notes)
    if not truth.pictures:
        raise OnlyDrafts(" ".join([f"{layout.root} has no labels that count as the truth.", *notes]))
    return replace(truth, notes=notes + truth.notes).renamed(rename)


class _Sieve:
    """Takes from a set's own labels those that no person answers for, and adds a note on each group of them."""

    def __init__(self, own: SetLabels, root: Path, files: TruthFiles, rule: BackgroundRule, notes: list[str]) -> None:
        self._own = own
        self._root = root
        self._rule = rule
        self._notes = notes
        self._declaration = Checked(*files.checked_folders(root))

    def kept(self, drafted: Collection[str], has_corrections: bool) -> SetLabels:
        """The labels that count. `drafted` has the checksums of the pictures that some batch has a copy of."""
        unchecked = self._unchecked()
        left_out = unchecked | self._unlabelled(unchecked, drafted, has_corrections)
        pictures = {path: each for path, each in self._own.pictures.items() if path not in left_out}
        return replace(self._own, pictures=pictures)

    def _unchecked(self) -> set[str]:
        """The model-labelled pictures that no checked.txt declares, but for those of an earlier release's training."""
        pictures = self._own.pictures
        has_model = any(each.author == "model" for each in pictures.values())
        drafts = [path for path, each in pictures.items() if _is_draft(path, each, has_model)]
        unchecked = [path for path in drafts if not self._is_declared(path)]
        learnt = {path for path in unchecked if is_among(path, self._rule.learnt_earlier)}
        left_out = [path for path in unchecked if path not in learnt]
        fix = f"If you checked every one, write `all` in {self._root / CHECKED}."
        fault = "are model-labelled, with no sign that a person checked them"
        if left_out:
            self._notes.append(f"{len(left_out)} picture(s) {fault}, and are left out, such as {left_out[0]}. {fix}")
        if learnt:
            self._notes.append(
                f"{len(learnt)} picture(s) {fault}, such as {min(learnt)}. An earlier release trained on them, so they "
                f"stay, and the figures may flatter. {fix} Otherwise train into another out=."
            )
        return set(left_out)

    def _unlabelled(self, unchecked: Collection[str], drafted: Collection[str], has_corrections: bool) -> set[str]:
        """The pictures without labels that do not count as background, apart from the `unchecked` ones."""
        own = self._own
        presumed = [path for path in own.presumed_empty if path not in unchecked]
        originals = {path for path in presumed if is_among(path, drafted)}
        doubtful = [path for path in presumed if not self._is_declared_background(path)]
        background = self._rule.background_among(own, doubtful)
        doubtful += [path for path, each in own.pictures.items() if each.author == "nobody"]
        background |= {path for path in doubtful if is_among(path, self._rule.learnt_earlier)}
        # The first correction changes what is trained on anyway. Until then, the model that drafted them must stand.
        replaced = originals if has_corrections else set()
        background -= replaced
        left_out = [path for path in doubtful if path not in background]
        if background:
            self._notes.append(
                f"{lacking_labels(sorted(background))}, and count as pictures of nothing. If they do show objects, "
                "label them or move them out of the set."
            )
        if waiting := [path for path in left_out if path not in originals]:
            self._notes.append(
                f"{lacking_labels(waiting)}, and are left out as not yet labelled: `draft` can label them. If they "
                f"show only background, the figures flatter without them, so write `all` in {self._root / CHECKED}, "
                f"or move those that do into a folder named {BACKGROUND_FOLDER}."
            )
        return {*left_out, *replaced}

    def _is_declared(self, path: str) -> bool:
        """Whether a checked.txt of the set declares a picture."""
        mark = mark_of(path)
        return self._declaration.covers(mark.number if mark else None)

    def _is_declared_background(self, path: str) -> bool:
        """Whether the user has said that a picture needs no labels, in a checked.txt or by its folder's name."""
        return self._is_declared(path) or is_in_background_folder(path, self._root)


def _is_draft(path: str, labels: PictureLabels, has_model: bool) -> bool:
    """Whether a picture's labels are a model's, by what their file says or else by the picture's name.

    In a set that `has_model` labels, an empty picture may be one in which that model found nothing.
    """
    if labels.author:
        return labels.author == "model"
    return mark_of(path) is not None or (has_model and not labels.boxes)


def _with_corrections(own: SetLabels, files: TruthFiles, corrections: Corrections, notes: list[str]) -> SetLabels:
    """A set's own labels with those of its batches' checked pictures. `notes` gets a line on each batch's others."""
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
