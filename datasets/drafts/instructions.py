"""A batch's README.txt, which says how to correct it, with the paths of this very batch."""

import shlex
from pathlib import Path

from yolo2dpu.datasets.drafts.batch import IMAGES, Record

_TEXT = """\
These {count} pictures are {labelled_by}.
The least certain come first. Until you have checked a picture, it is neither learnt from nor scored.

In CVAT
  1. Create a task. Paste cvat/labels.json into the Raw tab of its labels, and select all the files in images/.
  2. Choose Actions, Upload annotations, the format CVAT 1.1, and cvat/annotations.xml.
  3. Correct the boxes. Then choose Actions, Export task dataset, and CVAT for images 1.1. Save the zip in this folder.
  4. CVAT does not record that you found a picture right, or empty. So write in checked.txt how far you got.

In Label Studio
  1. Start it so that it may show these pictures:
       export LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true
       export LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}
       label-studio
  2. Create a project. In Labeling Setup, choose Custom template, and paste label-studio/interface.xml.
  3. In Settings, Cloud Storage, add a source storage of Local files, and do not sync it. Its path is
       {images}
  4. Import label-studio/tasks.json.
  5. Submit each picture when its boxes are right. Then export as JSON, and save the file in this folder.

Then run `train`, in the same output folder. You may stop and export at any point.
Your corrections are in this folder alone. To keep them with your pictures, move it into the folder of data=.
"""


def write_instructions(record: Record, staging: Path, home: Path) -> None:
    """Write README.txt into `staging`, for a batch that will be at `home`."""
    text = _TEXT.format(
        count=len(record.drafts),
        labelled_by=record.labelled_by,
        root=shlex.quote(str(home.resolve().parent)),
        images=home.resolve() / IMAGES,
    )
    (staging / "README.txt").write_text(text, "utf-8", errors="replace")
