import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolo2dpu
from support import command, contents, run
from support.reference import parse
from yolo2dpu.pipeline.decent_q import main

TUTORIAL = (
    "quantize --input_frozen_graph ./yolo.pb --input_nodes input_1 --input_shapes ?,416,416,3 --output_nodes "
    "conv2d_59/BiasAdd,conv2d_67/BiasAdd,conv2d_75/BiasAdd --method 1 --input_fn graph_input_fn.calib_input "
    "--gpu 0 --calib_iter 100"
)


def decent_q(line, ok=True):
    return run(command("decent_q", *line.split()), ok)


def input_fn(expression, module="feed"):
    Path(f"{module}.py").write_text(f"import numpy as np\ndef calib_input(iter):\n    return {expression}\n")


def test_the_vendors_deploy_model_node_for_node(data):
    folder = data / "vendor/mnist_dnndk31_pynqz2"
    np.save("images.npy", np.load(folder / "calib_images.npz")["images"])
    input_fn("{'images_in': list(np.load('images.npy', 'r')[50 * iter : 50 * iter + 50] / 255)}")
    flags = (
        "--input_nodes images_in --input_shapes=?,28,28,1 --output_nodes dense_1/BiasAdd --input_fn "
        "feed.calib_input --calib_iter 200"
    )
    decent_q(f"quantize --input_frozen_graph {folder}/frozen_graph.pb {flags}")
    assert parse(Path("quantize_results/deploy_model.pb").read_bytes()) == parse(
        (folder / "deploy_model.pb").read_bytes()
    )


def test_the_vendors_dump_from_the_vendors_eval_graph(data):
    folder = data / "vendor/mnist_vai12_b"
    np.save("images.npy", np.fromfile(folder / "dump/dump_results_0/images_in_aquant.bin", np.int8) / 64)
    input_fn("{'images_in': np.load('images.npy').reshape(10, 28, 28, 1)}")
    decent_q(
        f"dump --input_frozen_graph {folder}/quantize_eval_model.pb --input_fn feed.calib_input --output_dir "
        f"dump --dump_float 1"
    )
    theirs, ours = contents(folder / "dump"), contents(Path("dump"))
    assert len(theirs) == 14 and {name: ours[name] for name in theirs} == theirs
    assert len(ours["dump_results_0/dense_1_BiasAdd_float.bin"]) == 400


def test_the_tutorials_call_unchanged(data):
    Path("yolo.pb").symlink_to(data / "tutorial/yolov3-narrow.pb")
    input_fn("{'input_1': [np.full((416, 416, 3), 0.5), np.full((416, 416, 3), 255 / 256)]}", "graph_input_fn")
    printed = decent_q(TUTORIAL).stdout
    assert (
        "99 of the 100 batches repeated" in printed and "  deploy_model: ./quantize_results/deploy_model.pb" in printed
    )
    assert "conv2d_75/convolution" in [
        node.name for node in parse(Path("quantize_results/deploy_model.pb").read_bytes()).node
    ]


def test_it_gives_the_tasks_own_files(small):
    from yolo2dpu.pipeline.artifacts.loaders import calibration_images, load_float

    out = yolo2dpu.build("dump", **small)
    np.save("images.npy", calibration_images(out, load_float(out).preprocessor, 256) / np.float32(255))
    input_fn("{'input_1': np.load('images.npy')}")
    line = (
        "quantize --input_frozen_graph out/frozen.pb --input_nodes input_1 --input_shapes ?,32,32,3 "
        "--output_nodes conv2d_8/BiasAdd,conv2d_10/BiasAdd --input_fn feed.calib_input --calib_iter 1"
    )
    decent_q(line)
    assert contents(Path("quantize_results")) == contents(out / "quantize_results")
    input_fn("{'input_1': np.load('images.npy')[:1]}", "one")
    decent_q(
        "dump --input_frozen_graph quantize_results/quantize_eval_model.pb --input_fn one.calib_input --output_dir dump"
    )
    assert (
        contents(Path("dump")) == contents(out / "dump")
        and Path("dump/dump_results_0/conv2d_8_BiasAdd_aquant.txt").exists()
    )
    decent_q(f"{line} --refine --cfg model.cfg")
    assert contents(Path("quantize_results")) == contents(
        yolo2dpu.build("quantize", **small | {"refine": "yes"}) / "quantize_results"
    )
    assert decent_q("inspect --input_frozen_graph out/frozen.pb").stdout.startswith("Op types used: ")
    input_fn("{'input_1': np.zeros((2, 8, 8, 3))}")
    assert "must give ?,32,32,3" in decent_q(line, ok=False).stderr
    input_fn("1 / 0")
    assert "feed.py, line 3): ZeroDivisionError" in decent_q(line, ok=False).stderr


def test_the_built_in_feeders_and_messages_in_flags(small, monkeypatch, capsys):
    yolo2dpu.build("freeze", **small)

    def quantize(flags, shape="32,32"):
        line = (
            f"decent_q quantize --input_frozen_graph out/frozen.pb --input_nodes input_1 --input_shapes ?,{shape},3 "
            f"--output_nodes conv2d_8/convolution,conv2d_10/BiasAdd --calib_iter 1 --input_fn {flags}"
        )
        monkeypatch.setattr("sys.argv", line.split())
        monkeypatch.setattr("sys.path", list(sys.path))
        return main(), "".join(capsys.readouterr())

    Path("list.txt").write_text("0.png 7\n1.png\n")
    images = [cv2.resize(cv2.imread(f"photos/{index}.png"), (32, 32))[..., ::-1] for index in (0, 1, 0)]
    np.save("images.npy", (np.float32(images) - np.float32([9, 8, 7])) / 256)
    input_fn("{'input_1': np.load('images.npy')}", "as_built_in")
    assert "Took conv2d_8/BiasAdd" in quantize("as_built_in.calib_input --output_dir own")[1]
    listed = "default --batch_size 3 --image_list list.txt --means 9,8,7 --scales 0.00390625"
    assert quantize(f"{listed} --image_dir photos")[0] == 0
    assert contents(Path("quantize_results")) == contents(Path("own"))
    assert "Check --image_dir" in quantize(listed)[1]
    status, printed = quantize("random")
    assert status == 0 and "noise" in printed
    assert "a height of 32 and a width of 48 in --input_shapes" in quantize("random", "33,47")[1]


@pytest.mark.parametrize(
    "flag", ["--weight_bit 4", "--method 2", "--ignore_nodes a", "--simulate_dpu 0", "--unheard_of 1", "--normalize 1"]
)
def test_what_cannot_be_honoured_is_refused(flag):
    assert flag.split()[0] in decent_q(f"{TUTORIAL} {flag}", ok=False).stderr.splitlines()[-1]


def test_a_file_in_the_output_folder_that_it_did_not_write_is_kept(demo):
    Path("quantize_results").mkdir()
    Path("quantize_results/deploy_model.pb").write_text("twelve hours of work")
    model = json.loads((demo["out"] / "model.json").read_text())
    for level in 0.2, 0.9:
        input_fn(f"{{'input_1': np.full((1, 160, 160, 3), {level})}}", f"feed{int(10 * level)}")
        decent_q(
            f"quantize --input_frozen_graph {demo['out']}/frozen.pb --input_nodes input_1 --input_shapes ?,160,160,3 "
            f"--output_nodes {','.join(model['outputs'])} --input_fn feed{int(10 * level)}.calib_input --calib_iter 1"
        )
    kept = [path.read_text() for path in Path("quantize_results").glob("*.orig")]
    assert kept == ["twelve hours of work"]
