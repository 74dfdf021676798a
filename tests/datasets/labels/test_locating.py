"""Finding label files, which every run does to see whether they have changed."""

import sys

from support import run, sets
from support.labels import TRAIN, VALID


def test_locating_labels_imports_nothing_heavy():
    sets.coco_kit(TRAIN, VALID)
    program = """
import sys
from pathlib import Path
from yolo2dpu.datasets.labels.layout import find_layout
from yolo2dpu.datasets.labels.locating import locate_labels
assert locate_labels(find_layout(Path("set"), "valid"), None, "valid").set_files
print(*sys.modules)
"""
    imported = run([sys.executable, "-c", program]).stdout.split()
    assert not {"numpy", "cv2", "ijson"}.intersection(imported)
