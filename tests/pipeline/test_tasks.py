"""The command line, and what the output folder promises whatever happens to a run."""

import errno
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import yolo2dpu
from support import ROOT, command, contents, run
from support.models import everything, seeded_weights
from yolo2dpu import UserError
from yolo2dpu.calibration.recipe import Recipe
from yolo2dpu.datasets.image_set import ImageSet
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.engine import stamps
from yolo2dpu.pipeline.help import GROUPS, task_help
from yolo2dpu.pipeline.settings import Settings, load_settings


def cli(*tasks, **settings):
    return command("yolo2dpu", *tasks, *(f"{name}={value}" for name, value in settings.items()))


@pytest.fixture
def ran(capsys):
    def build(*tasks, **settings):
        capsys.readouterr()
        yolo2dpu.build(*tasks, **settings)
        return " ".join(re.findall(r"^\.  (\w+)", capsys.readouterr().out, re.MULTILINE))

    return build


def test_a_change_reruns_only_what_depends_on_it(small, ran):
    assert ran("compile", **small) == "freeze dataset inspect calibrate quantize compile"
    assert ran("compile", **small) == ""
    small |= {"method": "non-overflow"}
    assert ran("compile", **small) == "calibrate quantize compile"
    assert ran("compile", **small, clock=100) == "inspect"
    assert ran("quantize", **small, clock=100, name="other", host="x") == ""
    os.utime("model.weights")
    assert ran("freeze", **small) == ""
    status = os.stat("model.weights")
    Path("model.weights").write_bytes(seeded_weights(everything(), seed=1))
    os.utime("model.weights", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ran("quantize", **small) == "freeze inspect calibrate quantize"
    shutil.copy("photos/0.png", "photos/1.png")
    assert ran("quantize", **small) == "dataset calibrate quantize"
    shutil.copy("photos/0.png", "photos/new.png")
    assert ran("dataset", **small) == "dataset"


def test_damaged_outputs_are_rebuilt_and_users_files_are_kept(small):
    Path("out").mkdir()
    Path("out/model.json").write_text("mine")
    yolo2dpu.build("detect", "compile", **small)
    assert Path("out/model.json.orig").read_text() == "mine"
    clean = contents(Path("out"))
    Path("out/frozen.pb").write_bytes(clean["frozen.pb"][:99])
    Path("out/calibration.json").unlink()
    Path("out/.yolo2dpu/quantize.json").write_text("{")
    yolo2dpu.build("detect", "compile", **small)
    assert contents(Path("out")) == clean
    Path("out/detect/notes.txt").write_text("mine too")
    Path("out/compile/compile.sh").write_text("edited")
    yolo2dpu.build("detect", "compile", images="photos/3.png", **small)
    assert sorted(os.listdir("out/detect")) == ["3.png.boxes.jpg", "detections.json", "notes.txt"]
    assert Path("out/compile/compile.sh.orig").read_text() == "edited"


def test_a_failed_run_loses_nothing(small):
    yolo2dpu.build("quantize", **small)
    before = contents(Path("out"))
    for change, message in ({"size": 36}, "stride"), ({"model": "out/frozen.pb", "size": 64}, "is an input"):
        with pytest.raises(UserError, match=message):
            yolo2dpu.build("quantize", **small | change)
        assert contents(Path("out")) == before


def test_a_failure_at_every_single_rename_leaves_nothing_stale(small, monkeypatch):
    """Settings B are cut short at each step of publishing in turn, and then A must give exactly A's files."""
    tasks, other = ("freeze", "dataset"), {"size": 64, "calib_count": 3}
    clean = contents(yolo2dpu.build(*tasks, **small))
    real = Path.replace
    for allowed in range(100):
        budget = iter(range(allowed))

        def failing(path, target, budget=budget):
            if next(budget, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                yolo2dpu.build(*tasks, **small | other)
                break
            except UserError as error:
                assert "disk is full" in str(error)
        assert contents(yolo2dpu.build(*tasks, **small)) == clean
    assert 5 < allowed < 99


def test_kills_a_full_disk_and_a_second_run_end_in_a_clean_runs_files(small):
    tasks, settings = ("package", "report", "detect"), small | {"refine": "yes"}
    clean = contents(yolo2dpu.build(*tasks, **settings, out="clean"))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # noqa: E731
    assert "disk is full" in run(cli(*tasks, **settings), ok=False, preexec_fn=limit).stderr
    moments = random.Random(0)
    for number, task, seed in (
        (signal.SIGKILL, "calibrate", 1),
        (signal.SIGINT, "calibrate", 0),
        (signal.SIGTERM, "quantize", 0),
        (signal.SIGKILL, "evaluate", 1),
    ):
        with subprocess.Popen(
            cli(*tasks, **settings, seed=seed), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            assert any(line == f".  {task}\n" for line in process.stdout)
            time.sleep(moments.uniform(0, 0.3))
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1] and process.returncode
    pair = [subprocess.Popen(cli(*tasks, **settings), stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = [process.communicate()[0] for process in pair]
    assert [process.returncode for process in pair] == [0, 0] and "Another run is using" in "".join(printed)
    assert contents(Path("out")) == clean


def test_an_up_to_date_run_imports_nothing_heavy(small):
    yolo2dpu.build("quantize", **small)
    result = run([sys.executable, "-X", "importtime", "-m", "yolo2dpu", *cli("quantize", **small)[1:]])
    assert "-- quantize (up to date)" in result.stdout and ".  " not in result.stdout
    assert not re.search(r"\| +(tensorflow|numba|scipy|matplotlib|numpy|rich)$", result.stderr, re.MULTILINE)


def test_plain_min_diffs_takes_a_darknet_model_to_an_elf_without_tensorflow(small):
    command = cli("quantize", "compile", **small | {"refine": "no"})[1:]
    imported = run([sys.executable, "-X", "importtime", "-m", "yolo2dpu", *command]).stderr
    assert re.search(r"\| +onnxruntime$", imported, re.MULTILINE)
    assert not re.search(r"\| +tensorflow$", imported, re.MULTILINE)


def test_help_and_docs_list_every_task_and_setting():
    text, manual = run(cli("--help")).stdout, (ROOT / "docs/usage.md").read_text()
    for name in *TASKS, *Settings.model_fields:
        assert f"\n  {name} " in text and f"`{name}`" in manual, name
    for title, names in GROUPS.items():
        assert (
            re.findall(r"`(\w+)`(?=[^|]*\|[^|]*\|[^|]*\|$)", manual.split(f"### {title}\n")[1].split("\n#")[0], re.M)
            == names.split()
        )
    assert "minutes" in run(cli("help", "train")).stdout
    assert re.fullmatch(r"yolo2dpu \d+\.\d+\.\d+\n", run(cli("--version")).stdout)


@pytest.mark.parametrize("name", TASKS)
def test_each_tasks_help_has_its_settings_and_an_example_that_is_valid(name):
    text = task_help(name)
    assert all(f"\n  {setting} " in text for setting in TASKS[name].work.settings) and "\n  host " not in task_help(
        "train"
    )
    assert load_settings(dict(word.split("=") for word in re.search(rf"yolo2dpu {name} (.*)", text)[1].split()))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("help quantise", "Did you mean quantize"),
        ("quantise", "Did you mean quantize"),
        ("quantize metod=x", "Did you mean method"),
        ("quantize --size=416", "Write size=VALUE"),
        ("quantize size=big", "WIDTHxHEIGHT"),
        ("quantize refine=maybe", "refine=maybe"),
        ("quantize name=a;b", "letters, digits"),
        ("quantize model=yolov4", "not one of yolov3"),
        ("quantize model=yolov3", "Add calib=coco"),
        ("quantize calib=absent", "absent does not exist"),
        ("deploy host=-oProxyCommand=x", "is not an address"),
        ("deploy host=board boot=dtect", "would not run"),
        ("fit", "Add fps="),
        ("compile dnnc=absent", "is not a program"),
    ],
)
def test_mistakes_get_one_line_before_any_work(words, message):
    result = run(cli(*words.split()), ok=False)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not Path("out").exists()


def test_the_settings_file_comes_first_and_the_command_line_second():
    Path("yolo2dpu.toml").write_text(
        "# mine\r\nsize = 320\r\nrefine = false\r\nseed = 3\r\nclasses = ['a', 'b']\r\n", "utf-16"
    )
    settings = load_settings({"seed": "4", "classes": ""})
    assert (settings.size, settings.refine, settings.seed, settings.classes) == ((320, 320), False, 4, ())
    for text, message in (
        ("sise = 1", "toml: there is no setting sise"),
        ("model = a.cfg", "not valid TOML"),
        ("version = 9", "newer"),
    ):
        Path("yolo2dpu.toml").write_text(text)
        with pytest.raises(UserError, match=message):
            load_settings({})


def test_every_json_file_carries_a_version(demo):
    paths = list(demo["out"].rglob("*.json"))
    assert len(paths) > 10 and all(json.loads(path.read_text())["version"] >= 1 for path in paths)


def test_an_input_inside_the_output_folder_is_never_replaced(small):
    yolo2dpu.build("dataset", calib_count=3)
    with pytest.raises(UserError, match="is an input"):
        yolo2dpu.build("dataset", calib="out/dataset")
    assert len(os.listdir("out/dataset")) == 3
    yolo2dpu.build("prune", prune=0.1, **small)
    before = contents(Path("out/pruned"))
    with pytest.raises(UserError, match="is an input"):
        yolo2dpu.build("prune", prune=0.1, **small | {"model": "out/pruned/pruned.cfg"})
    assert contents(Path("out/pruned")) == before


def test_a_later_freeze_does_not_relabel_the_quantized_model(small, capsys):
    yolo2dpu.load(yolo2dpu.build("quantize", **small))
    assert "different runs" not in capsys.readouterr().err
    yolo2dpu.build("freeze", classes="class_1", **small)
    assert yolo2dpu.load().classes == ("class_0", "class_1") and "two different runs" in capsys.readouterr().err


def test_a_renamed_label_file_is_noticed(small, ran):
    Path("photos/0.txt").write_text("0 .5 .5 .2 .2")
    assert ran("validation", val="photos", **small) == "validation"
    Path("photos/0.txt").rename("photos/1.txt")
    assert ran("validation", val="photos", **small) == "validation"


def test_new_names_rewrite_only_the_files_that_hold_them(small, ran, monkeypatch):
    Path("my.names").write_text("cat\ndog")
    small |= {"names": "my.names", "prune": 0.1}
    ran("quantize", **small)
    Path("my.names").write_text("cow\ndog")
    monkeypatch.setattr(Recipe, "pruned", lambda *_: pytest.fail("it pruned again"))
    assert ran("quantize", **small) == "freeze inspect prune quantize"
    assert yolo2dpu.load().classes == ("cow", "dog") and "cow" in Path("out/pruned/pruned.names").read_text()


def test_a_change_of_our_own_code_reruns_the_tasks(small, ran, monkeypatch):
    ran("dataset", **small)
    monkeypatch.setattr(stamps, "code_digest", lambda: "another release")
    assert ran("dataset", **small) == "dataset"


def test_a_photo_that_changes_after_it_was_read_is_sampled_again(small, ran, monkeypatch):
    write = ImageSet.write

    def meanwhile(sample, path):
        write(sample, path)
        with open("photos/3.png", "ab") as file:
            file.write(b"\0")

    with monkeypatch.context() as patch:
        patch.setattr(ImageSet, "write", meanwhile)
        ran("dataset", **small)
    assert ran("quantize", **small) == "freeze dataset inspect calibrate quantize"


def test_a_file_put_in_place_of_ours_is_kept(small, capsys):
    yolo2dpu.build("freeze", **small)
    Path("out/frozen.pb").write_text("mine")
    yolo2dpu.build("freeze", **small)
    assert Path("out/frozen.pb.orig").read_text() == "mine" and "kept as frozen.pb.orig" in capsys.readouterr().err
