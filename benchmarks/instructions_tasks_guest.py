"""The part of instructions_tasks.py that runs on the emulated ARM. It prints its counts as JSON.

Its arguments are the package and the counter's folder. On stdin are the frame's size and two answers, pickled.
"""

import ctypes
import json
import os
import pickle
import sys

import numpy as np
from instruction_counter import InstructionCounter

package_folder, counts_folder = sys.argv[1:]
sys.path.insert(0, package_folder)

from yolo2dpu.board.model.decoder import Decoder  # noqa: E402
from yolo2dpu.board.native.checking import library_if_any  # noqa: E402

millions = InstructionCounter(counts_folder).millions


def count(model, contents: list[bytes], scales: list[float]) -> dict[str, float]:
    """Count the worker's copy of an answer, its decoding, the reading of all its results, and its JSON."""
    outputs = [np.empty(shape, np.int8) for shape in model.shapes]
    copies = [(output.ctypes.data, content, len(content)) for output, content in zip(outputs, contents, strict=True)]
    counts = {"copy": millions(lambda: [ctypes.memmove(*copy) for copy in copies])}
    decoder = Decoder(model, loops=library)
    found = decoder.decode(outputs, scales, size)
    counts["decode"] = millions(lambda: decoder.decode(outputs, scales, size))
    counts["read"] = millions(lambda: [(each.keypoints, each.mask, each.rotated) for each in found])
    counts["json"] = millions(lambda: json.dumps(found.as_json()))
    counts["area"] = found.sizes.prod(axis=1).sum() / np.prod(size)
    return counts


size, answer, boxes_alone = pickle.load(sys.stdin.buffer)
library = library_if_any(answer[0].preprocessor, 7)
assert (library is not None) == (os.environ["CC"] != "false")
whole = count(*answer)
alone = count(*boxes_alone)
added = {stage: whole[stage] - alone[stage] for stage in ("copy", "decode", "read", "json")}
added["all"] = added["copy"] + added["decode"] + added["read"]
print(json.dumps(dict(added, boxes=alone["decode"], area=alone["area"])))
