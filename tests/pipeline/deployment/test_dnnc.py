"""The hand-off to Xilinx's compiler, with a stand-in for it, and the ELFs that come back."""

import io
import json
import os
import shutil
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

import yolo2dpu
from support import DNNC, run
from support.dnnc import write_kernel
from support.models import everything, seeded_weights, write_model, write_photos
from yolo2dpu import UserError
from yolo2dpu.dpu.dcf import write_dcf
from yolo2dpu.dpu.description import Dpu
from yolo2dpu.dpu.elf_reader import read_elf
from yolo2dpu.network.formats.tensorflow.deploy import Encoding, read_deploy, write_deploy

ELF = "dpu_my_net.elf"
IN_PLACE = Path("out/compile", ELF)
PACKED = Path("out/package", ELF)


def record():
    """The content of compile.json."""
    return json.loads(Path("out/compile/compile.json").read_text())


@pytest.fixture(scope="module")
def handed_off(tmp_path_factory):
    """A package built without an ELF, and a copy of its hand-off folder in which compile.sh was then run."""
    folder = tmp_path_factory.mktemp("handed_off")
    write_photos(folder / "photos", 10, (36, 48, 3))
    settings = {
        "model": write_model(folder, everything()),
        "calib": folder / "photos",
        "refine": "no",
        "name": "my_net",
    }
    with redirect_stdout(io.StringIO()) as printed:
        out = yolo2dpu.build("package", compiler="dnnc", out=folder / "out", **settings)
    away = shutil.copytree(out / "compile", folder / "another machine's $folder")
    done = run(["sh", away / "compile.sh", *DNNC.split()], env=os.environ | {"STANDIN_DNNC": "picky"})
    return SimpleNamespace(
        settings=settings, out=out, printed=printed.getvalue(), away=away, script_printed=done.stdout, elf=away / ELF
    )


@pytest.fixture
def settings(handed_off):
    """The settings of the hand-off, with a copy of its output folder as out/."""
    shutil.copytree(handed_off.out, "out")
    return handed_off.settings


@pytest.fixture
def left_in_place(handed_off, settings):
    """The bytes of an ELF that lies in out/compile/, as if compile.sh had been run there."""
    shutil.copy(handed_off.elf, IN_PLACE)
    return IN_PLACE.read_bytes()


def test_a_package_without_its_elf_says_so(handed_off):
    assert f"{ELF} is missing" in handed_off.printed
    assert "CANNOT RUN YET" in (handed_off.out / "package/README.txt").read_text()


def test_a_package_without_its_elf_is_not_rehearsed(settings):
    with pytest.raises(UserError, match="Remove compiler=dnnc"):
        yolo2dpu.build("rehearse", compiler="dnnc", **settings)


def test_the_script_tries_another_form_if_dnnc_rejects_the_default(handed_off):
    assert "from the form resize-by-size" in handed_off.script_printed


def test_reencoding_gives_the_bytes_of_the_writer(handed_off, tmp_path):
    run(["python3", "reencode.py", "both", tmp_path / "other.pb"], cwd=handed_off.away)
    graph = read_deploy(handed_off.away / "deploy_model.pb")
    assert Path("other.pb").read_bytes() == write_deploy(graph, Encoding(True, True))


def test_an_elf_from_elsewhere_is_packed_for_as_long_as_it_is_named(handed_off, settings, capsys):
    yolo2dpu.build("package", elf=handed_off.elf, **settings)
    assert PACKED.read_bytes() == handed_off.elf.read_bytes()
    assert "warning" not in capsys.readouterr().err
    yolo2dpu.build("package", **settings)
    assert read_elf(PACKED).compiler.startswith("yolo2dpu")


def test_an_elf_that_the_script_left_is_packed_whether_or_not_it_is_named(handed_off, settings):
    yolo2dpu.build("compile", **settings)
    shutil.copy(handed_off.elf, IN_PLACE)  # over our own compiler's
    for extra in {}, {"elf": IN_PLACE}, {}:
        yolo2dpu.build("package", **settings | extra)
        assert PACKED.read_bytes() == handed_off.elf.read_bytes()
        assert record()["compiler"] == "compile.sh"


@pytest.mark.parametrize("change", [{"dcf": "other.dcf"}, {"size": 64}, {"weights": "other.weights"}], ids=str)
def test_an_elf_that_the_script_left_for_another_model_or_dpu_is_left_out(settings, left_in_place, capsys, change):
    Path("other.dcf").write_bytes(write_dcf(Dpu(input_parallel=10, output_parallel=10)))
    Path("other.weights").write_bytes(seeded_weights(everything(), seed=1))
    yolo2dpu.build("package", compiler="dnnc", **settings | change)
    warnings = " ".join(capsys.readouterr().err.split())
    assert "another model or DPU" in warnings
    assert "left out" in warnings
    assert IN_PLACE.read_bytes() == left_in_place
    assert not PACKED.exists()


def test_an_elf_that_the_script_left_is_kept_when_ours_takes_its_place(settings, left_in_place):
    Path("other.weights").write_bytes(seeded_weights(everything(), seed=1))
    yolo2dpu.build("package", weights="other.weights", **settings)
    assert IN_PLACE.with_suffix(".elf.orig").read_bytes() == left_in_place
    assert PACKED.read_bytes() != left_in_place


def test_the_elf_of_other_weights_is_packed_by_force(handed_off, settings, capsys):
    Path("other.weights").write_bytes(seeded_weights(everything(), seed=1))
    yolo2dpu.build("package", weights="other.weights", elf=handed_off.elf, force="yes", **settings)
    assert "not this model's" in " ".join(capsys.readouterr().err.split())
    assert PACKED.read_bytes() == handed_off.elf.read_bytes()


@pytest.fixture(scope="module")
def faulty_elf(handed_off, tmp_path_factory):
    """The path of an ELF of the hand-off's model, with one bias wrong."""
    folder = tmp_path_factory.mktemp("faulty")
    [dcf] = handed_off.away.glob("*.dcf")
    model = handed_off.away / "deploy_model.pb"
    write_kernel(SimpleNamespace(frozen_pb=model, dcf=dcf, net_name="my_net", output_dir=folder), with_wrong_bias=True)
    return folder / ELF


@pytest.fixture
def faulty_dnnc_on_path(faulty_elf, monkeypatch, tmp_path):
    """A dnnc that puts that ELF into its --output_dir."""
    script = f'for flag; do case $flag in --output_dir=*) cp {faulty_elf} "${{flag#*=}}" ;; esac; done'
    Path("dnnc").write_text(f"#!/bin/sh\n{script}\n")
    Path("dnnc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


def test_a_fault_of_dnnc_on_path_stops_the_run(settings, faulty_dnnc_on_path):
    with pytest.raises(UserError, match=r"first wrong layer.*force=yes"):
        yolo2dpu.build("package", **settings)


def test_a_faulty_elf_of_dnnc_is_packed_by_force_and_its_wrong_layer_named(settings, faulty_dnnc_on_path, capsys):
    yolo2dpu.build("package", force="yes", **settings)
    wrong = read_deploy(Path("out/compile/deploy_model.pb")).convs[3].name
    assert f"first wrong layer is {wrong}: on a picture" in capsys.readouterr().err
    assert record()["compiler"] == "dnnc"
    assert PACKED.exists()


def test_our_compiler_can_be_chosen_over_dnnc_on_path_and_records_its_program(settings, faulty_dnnc_on_path):
    yolo2dpu.build("compile", compiler="builtin", **settings)
    found = record()
    assert found["compiler"] == "builtin"
    assert found["fault"] is None
    assert found["cycles"] == pytest.approx(sum(node["cycles"] for node in found["nodes"]), abs=20)
    unseen = {form["quantity"]: form["values"] for form in found["unseen_forms"]}
    assert unseen["POOL"] == ["max 5x5/1"]


@pytest.mark.parametrize(
    ("behaviour", "message"), [("split", r"split the network.*layer \[up_1\]"), ("old", "DNNDK 3.0")]
)
def test_dnncs_failures_are_explained_and_their_log_kept_until_a_success(small, monkeypatch, behaviour, message):
    monkeypatch.setenv("STANDIN_DNNC", behaviour)
    with pytest.raises(UserError, match=f"(?s){message}"):
        yolo2dpu.build("compile", dnnc=DNNC, **small)
    assert "[DNNC]" in Path("out/compile/dnnc.log").read_text()
    assert Path("out/compile/compile.sh").exists()
    yolo2dpu.build("compile", **small)
    assert not Path("out/compile/dnnc.log").exists()
