import json
import shutil
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import yolo2dpu
from yolo2dpu import UserError
from yolo2dpu.datasets._choosing import choose_calibration, choose_validation
from yolo2dpu.datasets._image_set import ImageSet
from yolo2dpu.datasets._labels.pairing import pair_names
from yolo2dpu.datasets._labels.truth import match_classes

PICTURE = np.zeros((40, 60, 3), np.uint8)
PICTURE[:, :30], PICTURE[:, 30:] = (200, 40, 40), (40, 40, 200)  # RGB


def sample(source, count=100, seed=0):
    return choose_calibration(str(source), count, seed, Path("frames"))


def sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(path, exif=exif, quality=98)


def test_images_as_people_have_them(capsys):
    folder = Path("fotos de verão/深い")
    folder.mkdir(parents=True)
    picture = Image.fromarray(PICTURE)
    picture.save(folder / "UPPER.JPG", quality=98)
    picture.convert("RGBA").save(folder / "alpha.png")
    picture.convert("CMYK").save(folder / "cmyk.jpg", quality=98)
    picture.convert("P", palette=Image.Palette.ADAPTIVE).save(folder / "palette.png")
    picture.convert("L").save(folder / "grey.png")
    sideways(folder / "turned.jpeg")
    (folder / "deep.png").write_bytes(cv2.imencode(".png", PICTURE[..., ::-1].astype(np.uint16) * 257)[1].tobytes())
    (folder / "notes.txt").write_text("not an image")
    (folder / "._UPPER.JPG").write_bytes(b"\0\5\26\7")
    (folder / "half.jpg").write_bytes((folder / "UPPER.JPG").read_bytes()[:-40])
    (folder / "empty.png").write_bytes(b"")
    header = b"IHDR" + struct.pack(">2I5B", 60_000, 60_000, 8, 2, 0, 0, 0)
    (folder / "vast.png").write_bytes(
        b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    found = sample(folder.parent)
    assert len(found.photos) == 7
    for photo in found.photos:
        expected = np.array(picture.convert("L").convert("RGB")) if photo.path.name == "grey.png" else PICTURE
        assert np.abs(photo.pixels()[..., ::-1].astype(int) - expected).mean() < 4, photo.path
    complaints = capsys.readouterr().err
    assert all(
        text in complaints
        for text in ("half.jpg is a truncated JPEG", "empty.png is corrupt", "vast.png has more than")
    )
    assert complaints.count("passed over") == 3


def test_samples_follow_the_seed_and_notice_a_changed_file(small):
    assert sample("photos", 4).photos == sample("photos", 6).photos[:4] != sample("photos", 4, seed=1).photos
    photo = sample("photos").photos[0]
    photo.path.write_bytes(b"other")
    with pytest.raises(UserError, match="changed during the run"):
        photo.pixels()
    Path("nothing").mkdir()
    with pytest.raises(UserError, match="nothing holds no images"):
        sample("nothing")


def test_a_video_gives_evenly_spaced_frames():
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for index in range(40):
        writer.write(np.full((48, 64, 3), 6 * index, np.uint8))
    writer.release()
    assert sorted(round(photo.pixels().mean() / 6) for photo in sample("clip.avi", 4).photos) == [5, 15, 25, 35]


def write_all_formats(sample):
    """The same boxes as COCO JSON with gaps in its ids, as YOLO text with its own order, and as VOC."""
    for folder in "set/images/val", "set/labels/val", "voc/JPEGImages", "voc/Annotations", "darknet/data/obj":
        Path(folder).mkdir(parents=True)
    ids, order = {"disc": 7, "box": 90, "triangle": 2}, ["triangle", "disc", "box"]
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": number, "name": name.title()} for name, number in ids.items()],
    }
    for number, entry in enumerate(sample.entries):
        stem = entry.photo.path.stem
        for folder in "set/images/val", "voc/JPEGImages", "darknet/data/obj":
            shutil.copy(entry.photo.path, folder)
        coco["images"].append({"id": 3 * number, "file_name": f"{stem}.png", "width": 256, "height": 192})
        lines, objects = "", ""
        for label, x, y, w, h, _ in entry.boxes:
            coco["annotations"].append({"image_id": 3 * number, "category_id": ids[label], "bbox": [x, y, w, h]})
            lines += f"{order.index(label)}  {(x + w / 2) / 256} {(y + h / 2) / 192} {w / 256} {h / 192} \r\n\r\n"
            corners = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
            objects += f"<object><name> {label}</name><bndbox>{corners}</bndbox></object>"
        Path(f"set/labels/val/{stem}.txt").write_text(lines, "utf-8-sig")
        Path(f"darknet/data/obj/{stem}.txt").write_text("# boxes\n" + lines, "utf-16")
        Path(f"voc/Annotations/{stem}.xml").write_text(
            f'<?xml version="1.0" encoding="UTF-16"?><annotation>{objects}</annotation>', "utf-16"
        )
    Path("coco.json").write_text(json.dumps(coco), "utf-16")
    for names in "set/labels/classes.txt", "darknet/data/shapes.names":
        Path(names).write_text("\n".join(order))
    Path("darknet/data/valid.txt").write_text(
        "".join(f"C:\\darknet\\data\\obj\\{photo.path.name}\r\n" for photo in sample.photos)
    )
    Path("darknet/data/obj.data").write_text("classes= 3\nvalid  = data/valid.txt\nnames = data/shapes.names\n")


def test_one_dataset_in_every_label_format_gives_one_ap(demo):
    shutil.copytree(demo["out"], "out")
    write_all_formats(
        ImageSet(**vars(found := ImageSet.read(demo["out"] / "validation.json")) | {"entries": found.entries[:12]})
    )
    scores = []
    for source in (
        {"val": "set/images", "labels": "coco.json"},
        {"val": "set/images/val"},
        {"val": "voc/JPEGImages", "labels": "set/labels"},
        {"val": "voc"},
        {"labels": "darknet/data/obj.data"},
    ):
        yolo2dpu.build("evaluate", **demo | {"out": "out"} | source)
        scores.append(json.loads(Path("out/evaluation.json").read_text())["int8"]["ap"])
    assert scores == pytest.approx([scores[0]] * 5, abs=1e-9) and scores[0] > 0.4


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 0.5 0.5 0.2", r"a\.txt, line 1: .*class x y width height"),
        ("a.txt", "\n5 0.5 0.5 0.2 0.2", "line 2: class 5 is not among the 2 names"),
        ("a.txt", "0 30 20 10 10", "not in fractions"),
        ("a.xml", "<annotation><object>", r"a\.xml is not well-formed"),
        ("a.xml", "<annotation><object><name>x</name></object></annotation>", "object 1"),
        (
            "a.xml",
            "<annotation><size><width>9</width><height>9</height></size><object><name>x</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></object></annotation>",
            "is 60x40, but its labels are for 9x9",
        ),
        ("a.json", '{"images": [', r"a\.json is not valid JSON"),
        ("a.json", "[]", "has no categories"),
    ],
)
def test_bad_labels_are_refused_by_file_and_place(name, text, message):
    Path("val").mkdir()
    Image.fromarray(PICTURE).save("val/a.png")
    Path("val", name).write_text(text)
    with pytest.raises(UserError, match=message):
        choose_validation(
            "val", Path("val", name) if name.endswith("json") else None, None, ["cat", "dog"], Path("frames")
        )


@pytest.mark.parametrize(("size", "shape"), [((60, 40), (40, 60)), ((40, 60), (60, 40))])
def test_labels_say_whether_their_tool_obeyed_exif(size, shape):
    sideways("a.jpg")
    images = [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]
    boxes = [{"image_id": "1", "category_id": 1.0, "bbox": [1, 1, 5, 5]}]
    Path("a.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]})
    )
    assert choose_validation("a.jpg", Path("a.json"), None, [], Path("frames")).photos[0].pixels().shape[:2] == shape


def test_darknets_spellings_match_cocos():
    darknet = ["motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor", "yeti"]
    assert match_classes(darknet, ["motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]) == [
        0,
        1,
        2,
        3,
        4,
        5,
        None,
    ]


def test_files_of_one_name_are_told_apart_by_their_folders():
    def paired(names, images):
        found = pair_names(names.split(), map(Path, images.split()), Path("labels"), by_stem=True)
        return {name: str(image) for name, image in found.items()}

    assert paired("day/1.txt night/1.txt", "x/day/1.png") == {"day/1.txt": "x/day/1.png"}
    assert paired("train/1.txt val/2.txt", "val/1.png val/2.png") == {"val/2.txt": "val/2.png"}
    assert paired("1.txt sub/1.txt", "x/1.png x/sub/1.png") == {"1.txt": "x/1.png", "sub/1.txt": "x/sub/1.png"}
    with pytest.raises(UserError, match=r"cannot tell a/1\.png and b/1\.png apart"):
        paired("1.txt", "a/1.png b/1.png")
