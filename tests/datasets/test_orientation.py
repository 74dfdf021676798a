"""Boxes on pictures that have an EXIF rotation."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import sets
from support.labels import boxes_of, read


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("tool_obeyed", [True, False])
def test_boxes_end_on_their_object_whether_or_not_their_tool_obeyed_exif(orientation, tool_obeyed):
    Path("set").mkdir()
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[8:20, 4:24] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save("set/a.jpg", exif=exif, quality=100)

    def white_box(pixels):
        rows, columns = np.nonzero(pixels[..., 0] > 128)
        return "disc", columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1

    seen = np.array(ImageOps.exif_transpose(Image.open("set/a.jpg"))) if tool_obeyed else stored
    sets.voc("set", [("a", seen, [white_box(seen)])])
    found = read()
    assert boxes_of(found) == {"a": [white_box(found.photos[0].pixels())]}
    assert bool(found.notes) != tool_obeyed
