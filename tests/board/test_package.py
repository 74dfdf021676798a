"""A package's programs, and which of them is in use."""

import json
from pathlib import Path

import pytest

from yolo2dpu.board import BoardError
from yolo2dpu.board.package import FALLBACK, Package


@pytest.fixture
def manifest(demo):
    """The demo's manifest, with a cautious program of 60 ms added."""
    manifest = json.loads((demo["out"] / "package/manifest.json").read_text())
    manifest["programs"]["cautious"] = {"elf": "dpu_yolo.cautious.elf", "cycles": 9_000_000, "dpu_ms": 60}
    return manifest


def opened(manifest):
    Path("manifest.json").write_text(json.dumps(manifest))
    return Package(".")


def fall_back(manifest):
    package = opened(manifest)
    package.use(package.cautious)
    return package


def test_the_fast_program_is_in_use_with_the_time_that_compile_gave_it(demo, manifest):
    cycles = json.loads((demo["out"] / "compile/compile.json").read_text())["cycles"]
    package = opened(manifest)
    assert (package.program.name, package.program.cycles) == ("fast", cycles)
    assert package.dpu_ms == pytest.approx(cycles / 150e3, abs=1e-4)


def test_a_package_of_an_earlier_release_has_one_program_and_no_time(manifest):
    del manifest["programs"]
    package = opened(manifest)
    assert (package.program.elf, package.cautious, package.dpu_ms) == ("dpu_yolo.elf", None, None)


def test_the_cautious_program_is_remembered(manifest):
    fall_back(manifest)
    assert Package(".").dpu_ms == 60


def test_the_fast_program_can_be_put_back_in_use(manifest):
    package = fall_back(manifest)
    package.use(package.fast)
    assert Package(".").program.name == "fast"


def test_a_new_package_unpacked_over_the_old_starts_with_its_fast_program(manifest):
    fall_back(manifest)
    manifest["files"]["dpu_yolo.elf"] = "another digest"
    assert opened(manifest).program.name == "fast"


@pytest.mark.parametrize("text", ["", "[]", "{}"])
def test_a_damaged_record_keeps_the_cautious_program(manifest, text):
    Path(FALLBACK).write_text(text)
    assert opened(manifest).program.name == "cautious"


@pytest.mark.parametrize("change", [{"elf": "../other.elf"}, {"cycles": "many"}, {"dpu_ms": -1}, {"dpu_ms": None}])
def test_an_unsound_program_is_a_damaged_manifest(manifest, change):
    manifest["programs"]["cautious"] |= change
    with pytest.raises(BoardError, match="is damaged"):
        opened(manifest)
