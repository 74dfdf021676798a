"""A stand-in for transfer learning, with a small project for it to train in."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from support.models import conv, head, net, pictures, pool, write_model
from yolo2dpu.training import transfer


class Killed(BaseException):
    pass


def write_project():
    """Write model.cfg with its weights, and a labelled set of twelve pictures in set/."""
    write_model(Path(), net(conv(8, 3, 2), pool(2, 2), conv(8, 3, 2), head()))
    Path("set").mkdir()
    Path("set/classes.txt").write_text("thing\n")
    for index, picture in enumerate(pictures(12, (32, 32, 3))):
        cv2.imwrite(f"set/{index}.png", picture)
        Path(f"set/{index}.txt").write_text("0 0.5 0.5 0.4 0.4\n")


def stand_in_trainer(monkeypatch):
    """Have every training take a moment, and give another model. With `dies`, it is killed after its first checkpoint.

    `begun` has the length and the seed of each training that was begun, and `runs` the model and the set of each run.
    """
    state = SimpleNamespace(begun=[], runs=[], dies=False)

    def transfer_learn(model, training_set, seconds, epochs, seed, checkpoints, tell):
        state.runs.append((model, training_set))
        if checkpoints.load("number") is None:
            checkpoints.save("number", {"number": np.array(len(state.begun))})
            state.begun.append((epochs or seconds, seed))
        if state.dies:
            raise Killed
        last = model.graph.convs[-1]
        last = replace(last, bias=last.bias + np.float32(checkpoints.load("number")["number"]))
        progress = transfer.Progress(4, 1, 1, 1, 1)
        return transfer.TrainResult(model.with_graph(model.graph.replacing([last])), [progress], progress, 1)

    monkeypatch.setattr(transfer, "transfer_learn", transfer_learn)
    return state
