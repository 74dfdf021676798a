"""PyTorch checkpoints, which are refused with the command that exports them."""

import pickle
import zipfile
from pathlib import Path

import pytest

from yolo2dpu import UserError
from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.reading import read_model


class Explosive:
    """Leaves a file behind if it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("sign", "command"),
    [
        ("ultralytics.nn.tasks", "yolo export model='my best.pt' format=onnx"),
        ("models.yolo", "export.py --weights 'my best.pt' --include onnx"),
        ("models.yolo IDetect", "--grid"),
    ],
)
def test_a_checkpoint_gets_its_export_command_and_is_never_loaded(sign, command):
    with zipfile.ZipFile("my best.pt", "w") as archive:
        archive.writestr("best/data.pkl", pickle.dumps([sign, Explosive()]))
    with pytest.raises(UserError, match=command) as refusal:
        read_model(identify(Path("my best.pt")))
    assert str(refusal.value).count("\nIn ") == 1
    assert not Path("unpickled").exists()


def refusal_of(name, *classes):
    """The message for a checkpoint whose pickle names those of Ultralytics' classes, as PyTorch's protocol does."""
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("best/data.pkl", "".join(f"cultralytics.nn.modules.block\n{each}\nq" for each in classes))
    with pytest.raises(UserError) as refusal:
        identify(Path(name))
    return str(refusal.value)


@pytest.mark.parametrize(
    ("name", "classes", "family"),
    [
        ("best.pt", ["C2f", "DFL"], "YOLOv8"),
        ("best.pt", ["C2f", "DFL", "v10Detect"], "YOLOv10"),
        ("best.pt", ["C3k2", "DFL", "PoseModel"], "YOLO11"),
        ("yolo12n.pt", ["C3k2"], "YOLO26"),  # what it holds counts for more than its name
        ("yolo11n-seg.pt", [], "YOLO11"),
    ],
)
def test_a_checkpoint_is_named_for_its_family_and_gets_one_command(name, classes, family):
    first, *rest = refusal_of(name, *classes).splitlines()
    assert first.startswith(f"{name} is a {family} checkpoint")
    assert rest == ["In Ultralytics:", f"  yolo export model={name} format=onnx imgsz=416"]


@pytest.mark.parametrize(
    ("name", "classes", "what", "nearest"),
    [
        ("best.pt", ["C3k2", "DFL", "AAttn"], "YOLO12", "yolo11n"),
        ("best.pt", ["AAttn", "SegmentationModel"], "YOLO12", "yolo11n-seg"),
        ("best.pt", ["AAttn", "ClassificationModel"], "a classifier", "yolov8n"),
        ("best.pt", ["C2f", "RTDETRDecoder"], "a transformer", "yolo26n"),
        ("best.pt", ["C2f", "WorldDetect"], "an open-vocabulary model", "yolo26n"),
        ("yolo12s-pose.pt", [], "YOLO12", "yolo11n-pose"),
    ],
)
def test_a_checkpoint_that_no_export_would_help_gets_the_nearest_model(name, classes, what, nearest):
    message = refusal_of(name, *classes)
    assert message.startswith(f"{name} is {what}")
    assert f"The nearest that works is {nearest}. " in message
    assert f"export model={name}" not in message
