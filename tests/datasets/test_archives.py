"""Zips that must not be unpacked."""

import shutil
import zipfile
from pathlib import Path

import pytest

from support import sets
from support.labels import PART, read
from yolo2dpu import UserError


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
