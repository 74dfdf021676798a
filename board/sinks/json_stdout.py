"""The results as JSON lines on stdout."""

from ..flow import Frame, ResumableSink, Source, Unreadable
from ..model.detections import Detections
from .records import as_line, frame_record, unreadable_record


class JsonStdoutSink(ResumableSink):
    """Prints the same line for each frame as a journal of that `run` stores."""

    def __init__(self, run: str, source: Source) -> None:
        self._run = run
        self._source = source

    def write(self, frame: Frame, detections: Detections) -> None:
        """Print the record of a frame's boxes."""
        print(as_line(self._run, frame_record(frame, detections, self._source)), end="", flush=True)

    def write_unreadable(self, unreadable: Unreadable) -> None:
        """Print a record with `error` in place of the boxes."""
        print(as_line(self._run, unreadable_record(unreadable, self._source)), end="", flush=True)
