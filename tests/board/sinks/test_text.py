from support.board import blank_frame, cats
from yolo2dpu.board.sinks.text import TextSink


def test_a_frames_boxes_are_one_line(capsys):
    TextSink().write(blank_frame("a.png"), cats(0.9, 0.456))
    assert capsys.readouterr().out == "a.png: cat 0.90 at 1,2 to 11,22; cat 0.46 at 1,2 to 11,22\n"


def test_a_frame_with_no_boxes_says_so(capsys):
    TextSink().write(blank_frame("a.png"), cats())
    assert capsys.readouterr().out == "a.png: nothing\n"
