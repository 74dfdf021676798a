"""A partly labelled folder with a batch of drafts, and what the labelling tools export of a batch."""

import json
from pathlib import Path
from xml.etree import ElementTree

from support import sets
from support.models import pictures
from yolo2dpu.datasets.drafts.batch import batches_in
from yolo2dpu.datasets.drafts.candidates import find_candidates
from yolo2dpu.datasets.drafts.writing import Drafted, Drafter, write_batch
from yolo2dpu.datasets.labels.base import BoxesBuilder
from yolo2dpu.datasets.splitting import split_for_training

DRAFTS = Path("out/drafts")
BOX = ("disc", 4, 8, 16, 12)
DRAFTED_BOXES = [("disc", 10.5, 10, 20, 20), ("box", 30, 5, 10, 10)]
MOVED_BOXES = [("disc", 14, 10, 20, 20), DRAFTED_BOXES[1]]
PART = [(f"p{index:02}", pixels, [BOX]) for index, pixels in enumerate(pictures(14, (48, 64, 3)))]
LABELLED = PART[:10]
UNLABELLED = PART[10:]


def write_photos():
    """The folder photos/, in which all but four pictures have labels."""
    sets.save("photos", PART)
    sets.voc("photos", LABELLED)


def candidates(source="photos", labels=None, known=(), model="first"):
    """The pictures of a source that a model would draft."""
    return find_candidates(Path(source), labels, batches_in(DRAFTS), known, model, 300, Path("frames"))


def draft(source="photos", model="first", boxes=DRAFTED_BOXES, classes=sets.ORDER, reverse=False):
    """Write the batch of a model that draws the same boxes on every picture."""
    builder = BoxesBuilder()
    for box in boxes:
        builder.add(*box)
    drafted = [Drafted(picture, builder.build(), 0.5) for picture in candidates(source, model=model).pictures]
    if reverse:
        drafted.reverse()
    DRAFTS.parent.mkdir(exist_ok=True)
    return write_batch(DRAFTS, Path("staging"), drafted, Drafter(model, model, 0.3, classes), [Path(source)])


def as_part(batch, changes=None):
    """A batch as a part, with other boxes for the pictures whose numbers `changes` has."""
    return [
        (Path(each.name).stem, PART[0][1], (changes or {}).get(number, DRAFTED_BOXES))
        for number, each in enumerate(batch.record.drafts, 1)
    ]


def cvat_export(batch, path, moved=(), source="file"):
    """Export a batch as CVAT does: every imported box has this source, but for those that were moved by hand."""
    tree = ElementTree.parse(batch.folder / "cvat/annotations.xml")
    for number, image in enumerate(tree.iter("image"), 1):
        for box in image:
            box.set("source", source)
        if number in moved:
            image[0].attrib |= {"source": "manual", "xtl": "14", "xbr": "34"}
    tree.write(path)


def label_studio_export(batch, path, submitted=(), converted=()):
    """Export a batch as Label Studio does. Annotations were `submitted` by hand, or `converted` from predictions."""
    tasks = json.loads((batch.folder / "label-studio/tasks.json").read_text("utf-8"))
    for number, task in enumerate(tasks, 1):
        annotation = {"result": task["predictions"][0]["result"], "was_cancelled": False, "parent_prediction": number}
        lead_time = {"lead_time": 4.2 if number in submitted else None}
        task["annotations"] = [annotation | lead_time] if number in [*submitted, *converted] else []
    sets.put(path, tasks)


def trained_on(source="photos", labels=None):
    """The boxes of every picture in any part of data=, by the number of a draft or else by the picture's name."""
    divided = split_for_training(source, labels and Path(labels), {}, 0, Path("frames"), drafts=DRAFTS)
    entries = [entry for part in divided.parts.values() for entry in part.entries]
    stems = [entry.photo.path.stem for entry in entries]
    return {
        int(stem[:4]) if "-draft-" in stem else stem: [
            (label, *(round(value, 2) for value in xywh)) for label, *xywh in sets.boxes_in(entry)
        ]
        for stem, entry in zip(stems, entries, strict=True)
    }


def own_and(checked):
    """What `trained_on` should give: the labelled pictures of photos/, and these drafts."""
    return {name: boxes for name, _, boxes in LABELLED} | checked
