"""`decent_q` gives the vendor's files and the tasks' own, and its messages name its flags."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import command, contents, run
from support.models import everything, write_model
from support.reference import parse
from yolo2dpu.pipeline.artifacts.loaders import calibration_inputs, load_float
from yolo2dpu.pipeline.decent_q import main
from yolo2dpu.pipeline.settings import Settings

TUTORIAL = (
    "quantize --input_frozen_graph ./yolo.pb --input_nodes input_1 --input_shapes ?,416,416,3 --output_nodes "
    "conv2d_59/BiasAdd,conv2d_67/BiasAdd,conv2d_75/BiasAdd --method 1 --input_fn graph_input_fn.calib_input "
    "--gpu 0 --calib_iter 100"
)


def decent_q(line, ok=True):
    """Run the installed command with these arguments."""
    return run(command("decent_q", *line.split()), ok)


def input_fn(expression, module="feed"):
    """Write a module whose `calib_input` returns that expression."""
    Path(f"{module}.py").write_text(f"import numpy as np\ndef calib_input(iter):\n    return {expression}\n")


def test_the_vendors_deploy_model_node_for_node(data, in_process):
    folder = data / "vendor/mnist_dnndk31_pynqz2"
    np.save("images.npy", np.load(folder / "calib_images.npz")["images"])
    input_fn("{'images_in': list(np.load('images.npy', 'r')[50 * iter : 50 * iter + 50] / 255)}")
    flags = (
        "--input_nodes images_in --input_shapes=?,28,28,1 --output_nodes dense_1/BiasAdd --input_fn "
        "feed.calib_input --calib_iter 200"
    )
    status, printed = in_process(f"quantize --input_frozen_graph {folder}/frozen_graph.pb {flags}")
    assert status == 0, printed
    assert parse(Path("quantize_results/deploy_model.pb").read_bytes()) == parse(
        (folder / "deploy_model.pb").read_bytes()
    )


def test_the_vendors_dump_from_the_vendors_eval_graph(data, in_process):
    folder = data / "vendor/mnist_vai12_b"
    np.save("images.npy", np.fromfile(folder / "dump/dump_results_0/images_in_aquant.bin", np.int8) / 64)
    input_fn("{'images_in': np.load('images.npy').reshape(10, 28, 28, 1)}")
    status, printed = in_process(
        f"dump --input_frozen_graph {folder}/quantize_eval_model.pb --input_fn feed.calib_input --output_dir "
        f"dump --dump_float 1"
    )
    assert status == 0, printed
    theirs = contents(folder / "dump")
    ours = contents(Path("dump"))
    assert len(theirs) == 14
    assert {name: ours[name] for name in theirs} == theirs
    assert len(ours["dump_results_0/dense_1_BiasAdd_float.bin"]) == 400


def test_the_tutorials_call_unchanged(data):
    Path("yolo.pb").symlink_to(data / "tutorial/yolov3-narrow.pb")
    input_fn("{'input_1': [np.full((416, 416, 3), 0.5), np.full((416, 416, 3), 255 / 256)]}", "graph_input_fn")
    printed = decent_q(TUTORIAL).stdout
    assert "99 of the 100 batches repeated" in printed
    assert "  deploy_model: ./quantize_results/deploy_model.pb" in printed
    assert "conv2d_75/convolution" in [
        node.name for node in parse(Path("quantize_results/deploy_model.pb").read_bytes()).node
    ]


SMALL = (
    "quantize --input_frozen_graph out/frozen.pb --input_nodes input_1 --input_shapes ?,32,32,3 "
    "--output_nodes conv2d_8/BiasAdd,conv2d_10/BiasAdd --calib_iter 1"
)


def feed_the_calibration_images(out, count=256):
    """Write feed.py, which gives the first images that the tasks calibrated on."""
    np.save("images.npy", calibration_inputs(Settings(out=out), load_float(out), count) / np.float32(255))
    input_fn("{'input_1': np.load('images.npy')}")


@pytest.fixture
def in_process(monkeypatch, capsys):
    """A function that runs a command line in this process, and returns its status and all that it printed."""

    def run_main(line):
        monkeypatch.setattr("sys.argv", ["decent_q", *line.split()])
        monkeypatch.setattr("sys.path", list(sys.path))
        capsys.readouterr()
        status = main()
        sys.modules.pop("feed", None)  # each test has its own
        return status, "".join(capsys.readouterr())

    return run_main


@pytest.fixture(scope="module")
def frozen_out(tmp_path_factory):
    """An output folder with the frozen.pb of the model that `small` has."""
    folder = tmp_path_factory.mktemp("frozen")
    return yolo2dpu.build("freeze", model=write_model(folder, everything()), out=folder / "out")


@pytest.fixture
def frozen(frozen_out):
    Path("out").symlink_to(frozen_out)


@pytest.mark.parametrize(("refine", "flags"), [("no", ""), ("yes", "--refine --cfg model.cfg")])
def test_quantize_gives_the_files_of_the_task(small, in_process, refine, flags):
    out = yolo2dpu.build("quantize", **small | {"refine": refine})
    feed_the_calibration_images(out)
    status, printed = in_process(f"{SMALL} --input_fn feed.calib_input {flags}")
    assert status == 0, printed
    assert contents(Path("quantize_results")) == contents(out / "quantize_results")


def test_dump_gives_the_files_of_the_task(small, in_process):
    out = yolo2dpu.build("dump", **small)
    feed_the_calibration_images(out, count=1)
    graph = "out/quantize_results/quantize_eval_model.pb"
    status, printed = in_process(f"dump --input_frozen_graph {graph} --input_fn feed.calib_input --output_dir dump")
    assert status == 0, printed
    assert contents(Path("dump")) == contents(out / "dump")
    assert Path("dump/dump_results_0/conv2d_8_BiasAdd_aquant.txt").exists()


def test_inspect_lists_the_op_types(frozen, in_process):
    status, printed = in_process("inspect --input_frozen_graph out/frozen.pb")
    assert status == 0, printed
    assert printed.startswith("Op types used: ")


@pytest.mark.parametrize(
    ("expression", "message"),
    [("{'input_1': np.zeros((2, 8, 8, 3))}", "must give ?,32,32,3"), ("1 / 0", "feed.py, line 3): ZeroDivisionError")],
)
def test_a_faulty_input_function_is_explained(frozen, in_process, expression, message):
    input_fn(expression)
    status, printed = in_process(f"{SMALL} --input_fn feed.calib_input")
    assert status == 1
    assert message in printed


def test_the_default_feeder_stretches_and_normalizes_the_listed_images(frozen, small, in_process):
    Path("list.txt").write_text("0.png 7\n1.png\n")
    images = [cv2.resize(cv2.imread(f"photos/{index}.png"), (32, 32))[..., ::-1] for index in (0, 1, 0)]
    np.save("images.npy", (np.float32(images) - np.float32([9, 8, 7])) / 256)
    input_fn("{'input_1': np.load('images.npy')}")
    in_process(f"{SMALL} --input_fn feed.calib_input --output_dir own")
    listed = "--batch_size 3 --image_list list.txt --image_dir photos --means 9,8,7 --scales 0.00390625"
    status, printed = in_process(f"{SMALL} --input_fn default {listed}")
    assert status == 0, printed
    assert contents(Path("quantize_results")) == contents(Path("own"))


@pytest.mark.parametrize(
    ("flags", "expected_status", "message"),
    [
        ("", 0, "calibrates on noise"),
        ("--output_nodes conv2d_8/convolution,conv2d_10/BiasAdd", 0, "Took conv2d_8/BiasAdd"),
        ("--input_fn default --image_list list.txt", 1, "Check --image_dir"),
        ("--input_shapes ?,33,47,3", 1, "Use a height of 32 and a width of 48 in --input_shapes."),
        ("--input_shapes ?,9000,32,3", 1, "Use a smaller size in --input_shapes."),
        ("--input_nodes conv2d_8/BiasAdd", 1, "Check --input_nodes and --output_nodes."),
        ("--cfg list.txt", 1, "A file of anchors goes to --anchors."),
        ("--anchors anchors.txt", 1, "Add --masks."),
        ("--anchors anchors.txt --masks 0/7", 1, "--masks 0/7 must choose"),
        ("--anchors anchors.txt --masks 0/1/2", 1, "Check --anchors and --masks."),
        ("--input_frozen_graph size=3.pb", 1, "size=3.pb"),
        ("--input_nodes cfg=1", 1, "it has no node cfg=1."),
    ],
)
def test_messages_name_flags_and_quote_the_user_unchanged(frozen, in_process, flags, expected_status, message):
    Path("list.txt").write_text("absent.png\n")
    Path("anchors.txt").write_text("40,40, 50,50, 60,60\n")
    status, printed = in_process(f"{SMALL} --input_fn random {flags}")
    assert message in printed
    assert status == expected_status


def test_the_tasks_name_their_settings_again_after_a_run(frozen, in_process):
    in_process(f"{SMALL} --input_fn random --input_shapes ?,33,47,3")
    with pytest.raises(yolo2dpu.UserError, match="Use size=48x32"):
        yolo2dpu.build("freeze", model="out/frozen.pb", size="47x33", out="other")


@pytest.mark.parametrize(
    "flag", ["--weight_bit 4", "--method 2", "--ignore_nodes a", "--simulate_dpu 0", "--unheard_of 1", "--normalize 1"]
)
def test_what_cannot_be_honoured_is_refused(flag):
    assert flag.split()[0] in decent_q(f"{TUTORIAL} {flag}", ok=False).stderr.splitlines()[-1]


def test_a_file_in_the_output_folder_that_it_did_not_write_is_kept(demo, in_process):
    Path("quantize_results").mkdir()
    Path("quantize_results/deploy_model.pb").write_text("twelve hours of work")
    model = json.loads((demo["out"] / "model.json").read_text())
    for level in 0.2, 0.9:
        input_fn(f"{{'input_1': np.full((1, 160, 160, 3), {level})}}", f"feed{int(10 * level)}")
        status, printed = in_process(
            f"quantize --input_frozen_graph {demo['out']}/frozen.pb --input_nodes input_1 --input_shapes ?,160,160,3 "
            f"--output_nodes {','.join(model['outputs'])} --input_fn feed{int(10 * level)}.calib_input --calib_iter 1"
        )
        assert status == 0, printed
    kept = [path.read_text() for path in Path("quantize_results").glob("*.orig")]
    assert kept == ["twelve hours of work"]
