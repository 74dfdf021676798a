"""Makes 1.1_other_labels.tar.xz: folders that release 1.1 (commit cb63689) trained on labels now read otherwise.

Each has its own set, with the pictures of 1.1.tar.gz. Only the record of a training matters, so none is run.

usage: OLD_PYTHON make_1_1_other_labels.py, where OLD_PYTHON has that release installed.
"""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import yolo2dpu
from yolo2dpu.calibration._training import transfer

HERE = Path(__file__).resolve().parent
NUMBERS = range(20)


def write_missing_files(folder):
    """Half the pictures have no label file, and the others have their box twice."""
    shutil.copy("set/classes.txt", folder)
    for number in NUMBERS[::2]:
        (folder / f"{number}.txt").write_text(2 * Path(f"set/{number}.txt").read_text())


def write_cvat(folder, sources):
    """CVAT's XML, in which each picture has a box of its source, or none."""
    images = ""
    for number, source in zip(NUMBERS, sources, strict=True):
        box = f'<box label="square" source="{source}" xtl="{number}" ytl="4" xbr="32" ybr="16"/>' if source else ""
        images += f'<image name="{number}.png">{box}</image>'
    (folder / "annotations.xml").write_text(f"<annotations>{images}</annotations>")


def write_unopened_tasks(folder):
    """Label Studio's JSON-MIN, in which nobody has opened the first four tasks."""
    tasks = [{"image": f"/data/{number}.png", "annotation_id": None} for number in NUMBERS]
    for number in NUMBERS[4:]:
        region = {"x": number, "y": 10, "width": 40, "height": 40, "rectanglelabels": ["square"]}
        tasks[number] |= {"annotation_id": number, "label": [region]}
    (folder / "project.json").write_text(json.dumps(tasks))


SETS = {
    "missing_files": write_missing_files,
    "mostly_empty": lambda folder: write_cvat(folder, 4 * ["manual", None, "manual", None, None]),
    "automatic": lambda folder: write_cvat(folder, 10 * ["manual", "auto"]),
    "unopened": write_unopened_tasks,
}

os.chdir(tempfile.mkdtemp())
with tarfile.open(HERE / "1.1.tar.gz") as earlier:
    earlier.extractall(filter="data")
transfer.teach = lambda model, *_: transfer.Taught(model, [transfer.Progress(4, 1, 1, 1, 1)], 1)
for name, write in SETS.items():
    shutil.copytree("photos", f"{name}/set")
    write(Path(name, "set"))
    yolo2dpu.build("train", data=f"{name}/set", model="model.cfg", size=32, out=f"{name}/out")
options = "--owner=0", "--group=0", "--exclude=*.png", "--exclude=checksums.json"
subprocess.run(["tar", "cJf", HERE / "1.1_other_labels.tar.xz", *options, *SETS], check=True)
