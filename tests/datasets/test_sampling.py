"""Sampling calibration images from folders, lists and videos as people have them."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import yolo2dpu
from support.models import pictures
from yolo2dpu import UserError
from yolo2dpu.datasets.choosing import choose_calibration

PICTURE = np.zeros((40, 60, 3), np.uint8)
PICTURE[:, :30] = 200, 40, 40  # RGB
PICTURE[:, 30:] = 40, 40, 200


def sample(source, count=100, seed=0):
    return choose_calibration(str(source), count, seed, Path("frames"))


def save_sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(path, exif=exif, quality=98)


def test_every_kind_of_image_gives_the_same_pixels():
    folder = Path("fotos de verão/深い")
    folder.mkdir(parents=True)
    picture = Image.fromarray(PICTURE)
    picture.save(folder / "UPPER.JPG", quality=98)
    picture.convert("RGBA").save(folder / "alpha.png")
    picture.convert("CMYK").save(folder / "cmyk.jpg", quality=98)
    picture.convert("P", palette=Image.Palette.ADAPTIVE).save(folder / "palette.png")
    picture.convert("L").save(folder / "grey.png")
    save_sideways(folder / "turned.jpeg")
    (folder / "deep.png").write_bytes(cv2.imencode(".png", PICTURE[..., ::-1].astype(np.uint16) * 257)[1].tobytes())
    picture.save(folder / "phone.avif", quality=95)
    (folder / "notes.txt").write_text("not an image")
    (folder / "._UPPER.JPG").write_bytes(b"\0\5\26\7")
    found = sample(folder.parent)
    assert len(found.photos) == 8
    assert not found.notes
    for photo in found.photos:
        expected = np.array(picture.convert("L").convert("RGB")) if photo.path.name == "grey.png" else PICTURE
        assert np.abs(photo.pixels()[..., ::-1].astype(int) - expected).mean() < 4, photo.path


def test_images_that_cannot_be_read_are_named_and_passed_over():
    folder = Path("set")
    folder.mkdir()
    Image.fromarray(PICTURE).save(folder / "whole.jpg", quality=98)
    (folder / "half.jpg").write_bytes((folder / "whole.jpg").read_bytes()[:-40])
    (folder / "empty.png").write_bytes(b"")
    header = b"IHDR" + struct.pack(">2I5B", 60_000, 60_000, 8, 2, 0, 0, 0)
    (folder / "vast.png").write_bytes(
        b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    found = sample(folder)
    assert [photo.path.name for photo in found.photos] == ["whole.jpg"]
    notes = " ".join(found.notes)
    assert "half.jpg is a truncated JPEG" in notes
    assert "empty.png is corrupt" in notes
    assert "vast.png has more than" in notes
    assert notes.count("passed over") == 3
    assert not found.warnings


def test_a_longer_sample_starts_with_the_shorter_one(small):
    assert sample("photos", 4).photos == sample("photos", 6).photos[:4]


def test_another_seed_gives_another_sample(small):
    assert sample("photos", 4).photos != sample("photos", 4, seed=1).photos


def test_a_file_that_changes_after_it_was_sampled_is_noticed(small):
    photo = sample("photos").photos[0]
    photo.path.write_bytes(b"other")
    with pytest.raises(UserError, match="changed during the run"):
        photo.pixels()


def test_an_empty_folder_is_refused():
    Path("nothing").mkdir()
    with pytest.raises(UserError, match="nothing holds no images"):
        sample("nothing")


def test_a_video_gives_evenly_spaced_frames():
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for index in range(40):
        writer.write(np.full((48, 64, 3), 6 * index, np.uint8))
    writer.release()
    assert sorted(round(photo.pixels().mean() / 6) for photo in sample("clip.avi", 4).photos) == [5, 15, 25, 35]


def test_a_jpeg_that_is_damaged_inside_is_named_and_a_harmless_flaw_is_not(capfd):
    Path("set").mkdir()
    Image.fromarray(pictures(1, (96, 96, 3))[0]).save("whole.jpg")
    whole = Path("whole.jpg").read_bytes()
    Path("set/mended.jpg").write_bytes(whole[: len(whole) // 2] + b"\xff\xd9")
    Path("set/stray.jpg").write_bytes(whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    found = sample("set")
    assert np.abs(found.photos[0].pixels() - cv2.imread("whole.jpg").astype(int)).max() < 3
    assert found.skipped == [Path("set/mended.jpg")]
    assert "damaged inside" in found.notes[0]
    assert "Corrupt JPEG" not in capfd.readouterr().err


def test_pictures_that_lose_their_content_in_8_bits_are_named():
    Path("set").mkdir()
    cv2.imwrite("set/thermal.png", 7400 + pictures(1, (32, 32, 1))[0].astype(np.uint16))
    cv2.imwrite("set/floats.tif", np.ones((8, 8), np.float32))
    Path("set/raw.dng").write_bytes(b"raw")
    found = sample("set")
    unread, floats, flat = found.notes
    assert "raw.dng" in unread
    assert "floats.tif holds 32-bit floats" in floats
    assert "almost flat in 8 bits" in flat
    assert found.warnings == [flat]


def test_only_our_own_files_are_passed_over(small):
    yolo2dpu.build("dataset", calib="photos", out="photos/night")
    for name in "night/mine.png", "0.png.boxes.jpg":
        cv2.imwrite(f"photos/{name}", PICTURE)
    assert {photo.path.name for photo in sample("photos").photos} == {"mine.png", *(f"{n}.png" for n in range(10))}


def test_a_list_may_have_more_after_each_path_and_says_what_it_guessed(small):
    Path("photos/list.txt").write_text("0.png 7\n1.png 1,2,3,4,0 5,6,7,8,1\nnight/2.png\n")
    found = sample("photos/list.txt")
    assert len(found.photos) == 3
    assert "took photos/2.png for night/2.png" in found.notes[0]
