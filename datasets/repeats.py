"""What a labelled set has twice: a box on one picture, or the pictures of one split in another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from yolo2dpu.datasets.boxes import as_manifest_rows, from_manifest_rows
from yolo2dpu.datasets.image_set import Entry, ImageSet

_MOST_SHARED = 0.5  # of a split's pictures. With more in a later split, too few would be left of it


def without_repeated_boxes(entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """Keep one of each picture's identical boxes, since the others would be misses that no model can avoid.

    Returns the entries, and a note if any was dropped. Two boxes whose keypoints or masks differ are two objects.
    """
    kept = list(map(_with_distinct_boxes, entries))
    dropped = [len(before.boxes) - len(after.boxes) for before, after in zip(entries, kept, strict=True)]
    if not any(dropped):
        return kept, []
    example = next(entry.photo.path for entry, count in zip(entries, dropped, strict=True) if count)
    return kept, [f"{sum(dropped)} box(es) repeat another exactly, and are left out, as in {example}."]


def _with_distinct_boxes(entry: Entry) -> Entry:
    """An entry with only the first of any boxes that are the same in class, place and shape."""
    rows = as_manifest_rows(entry.boxes)
    if len(set(rows)) == len(rows):
        return entry
    first_of: dict[object, int] = {}
    for index, row in enumerate(rows):
        shape = repr(entry.shapes[index]) if entry.shapes else ""
        first_of.setdefault((row, shape), index)
    kept = list(first_of.values())
    shapes = [entry.shapes[index] for index in kept] if entry.shapes else ()
    return replace(entry, boxes=from_manifest_rows(rows[index] for index in kept), shapes=shapes)


def without_repeated_splits(splits: Mapping[str | None, ImageSet]) -> dict[str | None, ImageSet]:
    """Merge each split into an earlier one of which it has most pictures, and add a note there.

    A set that gives one folder for both train and val has no hold-out pictures. So if only one split is left after a
    merge, it comes under None, as for a set that has no splits.
    """
    distinct: dict[str | None, ImageSet] = {}
    for name, split in splits.items():
        repeated = [earlier for earlier, its_set in distinct.items() if _is_mostly_in(its_set, split)]
        if not repeated:
            distinct[name] = split
            continue
        earlier = repeated[0]
        shared = len(_checksums(distinct[earlier]) & _checksums(split))
        note = (
            f"The set's {earlier} and {name} splits name the same pictures ({shared} are in both), so they count as "
            "one, and the parts that are then lacking are drawn from the training pictures."
        )
        distinct[earlier] = _merged(distinct[earlier], split, note)
    if len(distinct) == 1 < len(splits):
        return {None: next(iter(distinct.values()))}
    return distinct


def _checksums(split: ImageSet) -> set[str]:
    """The checksums of a split's pictures, by which copies in another folder are known too."""
    return {photo.sha256 for photo in split.photos}


def _is_mostly_in(split: ImageSet, other: ImageSet) -> bool:
    """Whether most of a split's pictures are also in `other`."""
    checksums = _checksums(split)
    return len(checksums & _checksums(other)) > _MOST_SHARED * len(checksums)


def _merged(split: ImageSet, other: ImageSet, note: str) -> ImageSet:
    """A split with one more note, and with the pictures of `other` that it lacks."""
    known = _checksums(split)
    added = [entry for entry in other.entries if entry.photo.sha256 not in known]
    if not added:
        return replace(split, notes=[*split.notes, note])
    names = dict.fromkeys([*split.categories.values(), *other.categories.values()])
    return replace(
        split,
        entries=split.entries + added,
        categories=dict(enumerate(names)),
        skipped=list(dict.fromkeys(split.skipped + other.skipped)),
        notes=[*split.notes, *other.notes, note],
    )
