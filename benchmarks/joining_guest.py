"""The part of joining.py that runs on the emulated ARM. It prints its counts as JSON.

Its arguments are the counter's folder and the threshold. On stdin are each picture's boxes and tiles, pickled.
"""

import json
import pickle
import sys

import numpy as np
from instruction_counter import InstructionCounter

from board.model.detections import Detections
from board.model.joining import join_tiles
from board.model.tiling import Tile

millions = InstructionCounter(sys.argv[1]).millions
score = float(sys.argv[2])


def count(columns, rectangles) -> tuple[int, float]:
    """How many boxes a picture's tiles have, and the millions of instructions that join them."""
    tiles = [Tile(*rectangle) for rectangle in rectangles]
    found = [
        Detections(np.reshape(corners, (-1, 4)), np.array(scores), np.array(class_indices, np.intp), ())
        for corners, scores, class_indices in columns
    ]
    return sum(map(len, found)), millions(lambda: join_tiles(found, tiles, score))


boxes, instructions = np.mean([count(*picture) for picture in pickle.load(sys.stdin.buffer)], axis=0)
print(json.dumps({"boxes": boxes, "millions": instructions}))
