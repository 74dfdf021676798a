"""The task `freeze` on the tutorial's and the vendor's own files."""

import json

import numpy as np
import pytest

import yolo2dpu
from support.reference import run_tensorflow
from yolo2dpu import UserError


@pytest.mark.parametrize("name", ["yolov3-narrow", "yolov3-tiny-narrow"])
@pytest.mark.parametrize(("suffix", "tolerance"), [("pb", 5e-5), ("h5", 5e-5), ("weights", 0.1)])
def test_the_tutorials_files_freeze_to_tensorflow_112s_outputs(data, name, suffix, tolerance):
    stem = data / "tutorial" / name
    expected = dict(np.load(f"{stem}.expected.npz"))
    image = expected.pop("image")
    _, height, width, _ = image.shape
    out = yolo2dpu.build("freeze", model=f"{stem}.{suffix}", cfg=f"{stem}.cfg", size=f"{width}x{height}")
    outputs = [f"{head}/BiasAdd" for head in expected]
    assert json.loads((out / "model.json").read_text())["outputs"] == outputs
    found = run_tensorflow((out / "frozen.pb").read_bytes(), {"input_1": image / 255}, outputs)
    for ours, theirs in zip(found, expected.values(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)  # Darknet's epsilon is not Keras's


def test_the_cfg_of_another_network_is_refused(data):
    with pytest.raises(UserError, match=r"narrow\.pb has outputs of .* describes"):
        yolo2dpu.build("freeze", model=data / "tutorial/yolov3-narrow.pb", cfg="yolov3")


def test_a_quantized_model_is_refused(data):
    with pytest.raises(UserError, match="already quantized"):
        yolo2dpu.build("freeze", model=data / "vendor/miniresnet_dnndk31/deploy_model.pb")
