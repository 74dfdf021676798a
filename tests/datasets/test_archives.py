"""Tar archives, and the zips and tar archives that must not be unpacked."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from support import sets
from support.labels import PART, TRAIN, VALID, boxes_of, expected, read
from yolo2dpu import UserError
from yolo2dpu.common import limits
from yolo2dpu.datasets.archives import unpacked


def test_a_zip_that_swells_is_refused():
    with zipfile.ZipFile("set.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.png", bytes(300 << 20))
    with pytest.raises(UserError, match="bytes once unpacked"):
        read("set.zip")


def test_a_zip_that_is_cut_short_is_refused():
    sets.save("set", PART)
    archive = Path(shutil.make_archive("set", "zip", base_dir="set"))
    archive.write_bytes(archive.read_bytes()[:999])
    with pytest.raises(UserError, match=r"set\.zip cannot be unpacked"):
        read("set.zip")


def pack(name, *members):
    """Write a tar archive of a labelled set/ and of some more members, each a `TarInfo` with no content."""
    sets.save("set", PART)
    sets.voc("set", PART)
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
        archive.add("set")
        for each in members:
            archive.addfile(each)
    return Path(name)


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


@pytest.mark.parametrize("form", ["tar", "gztar", "bztar", "xztar"])
def test_a_tar_archive_gives_the_boxes_of_its_split(form):
    sets.ultralytics(TRAIN, VALID)
    archive = shutil.make_archive("download", form, base_dir="set")
    shutil.rmtree("set")
    assert boxes_of(read(archive)) == expected(VALID)


def test_a_tar_archive_that_a_browser_has_decompressed_is_read():
    pack("set.tar").rename("set.TGZ")
    assert boxes_of(read("set.TGZ")) == expected(PART)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("set.tar.gz", lambda data: data[:-999]),
        ("set.tar.gz", lambda data: data[:-8] + bytes(8)),  # its checksum
        ("set.tar", lambda data: data[: data.index(b"set/p3.png")]),  # between two files
        ("set.tar", lambda data: data.replace(b"set/p3.png", b"set/p9.png")),  # in a header
        ("set.tar", lambda data: b"no archive"),
    ],
)
def test_a_damaged_tar_archive_is_refused(name, damage):
    archive = pack(name)
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(UserError, match=f"{name} cannot be unpacked"):
        read(name)


def test_a_tar_archive_that_swells_is_refused_before_the_file_is_written():
    Path("set.tar").write_bytes(member("a.png", size=300 << 20).tobuf())
    with pytest.raises(UserError, match="bytes once unpacked"):
        read("set.tar")


def test_a_tar_archive_of_too_many_files_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_FILES", 5)
    with pytest.raises(UserError, match="files: 6 is over the limit"):
        unpacked(pack("set.tar"))


def test_a_huge_header_is_not_read_into_memory():
    Path("set.tar").write_bytes(member("a.png", type=tarfile.XHDTYPE, size=1 << 32).tobuf())
    with pytest.raises(UserError, match="a header has 4,294,967,296 bytes"):
        read("set.tar")


def test_nothing_is_unpacked_outside_the_sets_folder(tmp_path):
    strays = member("../../up.txt"), member(str(tmp_path / "absolute.txt"))
    folder = unpacked(pack("set.tar", *strays, member("pipe.txt", type=tarfile.FIFOTYPE)))
    written = list(tmp_path.rglob("*.txt"))
    assert {path.name for path in written} == {"up.txt", "absolute.txt"}
    assert all(path.is_relative_to(folder) for path in written)


@pytest.mark.parametrize(("kind", "target"), [(tarfile.LNKTYPE, "set/p0.png"), (tarfile.SYMTYPE, "../set/p0.png")])
def test_a_link_to_a_file_of_the_archive_becomes_that_file(kind, target):
    folder = unpacked(pack("set.tar", member("more/a.png", type=kind, linkname=target)))
    assert not (folder / "more/a.png").is_symlink()
    assert (folder / "more/a.png").read_bytes() == Path("set/p0.png").read_bytes()


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.SYMTYPE])
def test_a_link_out_of_the_archive_is_refused(kind, tmp_path):
    archive = pack("set.tar", member("a.png", type=kind, linkname=str(tmp_path / "set/p0.png")))
    with pytest.raises(UserError, match=r"a\.png is a link to .* no file of the archive"):
        unpacked(archive)
