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
