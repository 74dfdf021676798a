"""The results in COCO's format."""

import json
from typing import Any, Dict, Iterable, Iterator, Sequence

from ..errors import BoardError
from ..flow import Frame, ResumableSink
from ..model.coco import coco_members
from ..model.detections import Detections
from ..own_files import OwnFile
from ..sources.listing import image_id_of
from .records import Record, read_records


class CocoSink(ResumableSink):
    """Writes COCO results at the end of a run, from its journal, which also has the frames that earlier runs did.

    `coco_ids` has the category id of each of the model's classes.
    """

    def __init__(self, path: str, journal_path: str, coco_ids: Sequence[int]) -> None:
        self._file = OwnFile(path)
        self._journal_path = journal_path
        self._coco_ids = coco_ids

    def write(self, frame: Frame, detections: Detections) -> None:
        """Keep nothing, since the journal does."""

    def finish(self) -> None:
        """Write every box in the journal as one JSON list."""
        with open(self._journal_path, "rb") as journal:
            self._file.write_text(self._text(read_records(journal, self._journal_path)))

    def _text(self, records: Iterable[Record]) -> Iterator[str]:
        """The JSON list of the records' boxes, a line at a time, since all of it may not fit in memory."""
        yield "["
        separator = "\n"
        for record in records:
            for found in record.get("detections", []):
                yield separator + json.dumps(self._result(record["image"], found), sort_keys=True)
                separator = ",\n"
        yield "\n]\n"

    def _result(self, image: str, found: Dict[str, Any]) -> Dict[str, Any]:
        """One box as a COCO result. Names go beside the ids, so that `evaluate` can match any dataset's."""
        if not 0 <= found["class_index"] < len(self._coco_ids):
            raise BoardError("{} has classes of another model. Remove it.".format(self._journal_path))
        result = {
            "image_id": image_id_of(image),
            "file_name": image,
            "category_id": self._coco_ids[found["class_index"]],
            "category_name": found["label"],
            "score": found["score"],
        }
        return dict(result, **coco_members(found))
