from dataclasses import replace
from functools import partial

import pytest

from support.models import conv, head, net, pictures, read, write_model
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.common.checkpoints import Checkpoints
from yolo2dpu.network.formats.tensorflow.deploy import write_deploy
from yolo2dpu.training import loop
from yolo2dpu.training.finetuning import finetune


@pytest.fixture(scope="module")
def finetune_damaged(tmp_path_factory):
    """Fine-tunes, for 120 steps, a quantized model whose last weights are all two steps off."""
    cfg = net(conv(16, 3, 2), conv(16, 3, groups=16), head())
    model = read(write_model(tmp_path_factory.mktemp("model"), cfg))
    images = pictures(24, (32, 32, 3))
    quantized = round_to_nearest(model.graph, calibrate(model.graph, [images]))
    last = quantized.convs[-1]
    damaged = quantized.replacing([replace(last, weights=(last.weights + 2).clip(-128, 127))])
    return partial(finetune, model, damaged, images, 120)


@pytest.fixture(scope="module")
def uninterrupted(finetune_damaged):
    return finetune_damaged()


def test_distillation_repairs_damaged_weights(uninterrupted):
    assert uninterrupted.error_after < uninterrupted.error_before / 2


def test_an_interrupted_fine_tuning_resumes_to_the_same_result(finetune_damaged, uninterrupted, tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path / "resume")
    take_step = loop._Run.step
    steps = []

    def interrupt_the_70th(run, step, *others):
        steps.append(step)
        if len(steps) == 70:
            raise KeyboardInterrupt
        return take_step(run, step, *others)

    monkeypatch.setattr(loop._Run, "step", interrupt_the_70th)
    with pytest.raises(KeyboardInterrupt):
        finetune_damaged(checkpoints=checkpoints)
    resumed = finetune_damaged(checkpoints=checkpoints)
    assert write_deploy(resumed.graph) == write_deploy(uninterrupted.graph)
    assert steps[70] == 51  # the first after the checkpoint at 50
