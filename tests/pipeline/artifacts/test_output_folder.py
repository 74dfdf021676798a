"""What holds for the files of an output folder, whichever task wrote them."""

import json

import yolo2dpu


def test_every_json_file_carries_a_version(demo):
    paths = list(demo["out"].rglob("*.json"))
    assert len(paths) > 10
    assert all(json.loads(path.read_text())["version"] >= 1 for path in paths)


def test_a_later_freeze_does_not_relabel_the_quantized_model(small, capsys):
    yolo2dpu.load(yolo2dpu.build("quantize", **small))
    assert "different runs" not in capsys.readouterr().err
    yolo2dpu.build("freeze", classes="class_1", **small)
    assert yolo2dpu.load().classes == ("class_0", "class_1")
    assert "two different runs" in capsys.readouterr().err
