from contextlib import closing
from pathlib import Path

import pytest

from support.board import blank_frame, cats, records
from yolo2dpu.board import BoardError
from yolo2dpu.board.flow import Unreadable
from yolo2dpu.board.sinks.journal import Journal
from yolo2dpu.board.sinks.records import as_line
from yolo2dpu.board.sources.camera import CameraSource
from yolo2dpu.board.sources.video import VideoSource

PATH = Path("r.jsonl")
VIDEO = VideoSource("clip.avi")
FIRST = as_line("run", {"image": "a", "detections": []})


def opened(run="run", source=VIDEO, sinks_can_skip=lambda name, was_readable: True):
    return closing(Journal(str(PATH), run, source, sinks_can_skip))


def test_a_frame_is_one_line_with_the_version_first_and_the_rest_sorted():
    with opened() as journal:
        journal.write(blank_frame("a"), cats(0.5))
    box = '{"box": [1.0, 2.0, 11.0, 22.0], "class_index": 1, "label": "cat", "score": 0.5}'
    line = f'{{"version": 1, "detections": [{box}], "height": 48, "image": "a", "run": "run", "width": 64}}\n'
    assert PATH.read_text() == line


def test_an_unreadable_frame_is_a_line_with_its_error():
    with opened() as journal:
        journal.write_unreadable(Unreadable("a", "a is corrupt"))
    assert records(PATH) == [{"version": 1, "error": "a is corrupt", "image": "a", "run": "run"}]


@pytest.mark.parametrize("zeros", ["", "\0\0\0"], ids=["a kill", "a power cut"])
@pytest.mark.parametrize("first_key", ["classes", "detections", "error", "tracks"])
def test_a_line_that_is_torn_anywhere_is_dropped_whatever_its_first_key(first_key, zeros):
    line = as_line("run", {first_key: [], "image": "b"})
    for length in range(len(line)):
        PATH.write_text(FIRST + line[:length] + zeros)
        with opened() as journal:
            assert journal.done == {"a"}
        assert PATH.read_text() == FIRST


def test_records_with_further_keys_are_resumed():
    (found,) = cats(0.5).as_json()
    PATH.write_text(as_line("run", {"image": "a", "counts": {}, "detections": [found | {"track": 7}]}))
    with opened() as journal:
        assert journal.done == {"a"}


def test_the_record_of_a_frame_that_a_sink_lacks_is_dropped():
    PATH.write_text(FIRST + as_line("run", {"image": "b", "detections": []}))
    with opened(sinks_can_skip=lambda name, was_readable: name != "b") as journal:
        assert journal.done == {"a"}
    assert PATH.read_text() == FIRST


def test_a_cameras_journal_only_grows_whatever_run_wrote_it():
    PATH.write_text(FIRST)
    with opened("another", CameraSource("camera", 0, (640, 480))) as journal:
        assert not journal.done
        journal.write(blank_frame("b"), cats())
    assert [record["run"] for record in records(PATH)] == ["run", "another"]


def test_a_journal_that_another_run_is_writing_is_refused():
    with opened(), pytest.raises(BoardError, match="Another run is writing"):
        opened()


@pytest.mark.parametrize("change", [{"image": 1}, {"image": "a\0"}, {"detections": 1}, {"detections": [{"box": []}]}])
def test_an_edited_journal_is_refused_plainly(change):
    PATH.write_text(as_line("run", {"image": "a", "detections": cats(0.5).as_json()} | change))
    with pytest.raises(BoardError, match=r"r\.jsonl holds something else"):
        opened()
