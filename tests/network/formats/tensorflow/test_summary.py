"""What `inspect` says of a GraphDef, float or quantized."""

import yolo2dpu
from yolo2dpu.network.formats.tensorflow.summary import summarize_graph_def


def test_inspect_finds_the_tutorials_input_and_outputs(data, capsys):
    yolo2dpu.build("inspect", model=data / "tutorial/yolov3-narrow.pb")
    printed = capsys.readouterr().out
    assert "Found 1 possible inputs: (name=input_1, type=float(1), shape=[?,?,?,3]) \n" in printed
    outputs = "".join(f"(name=conv2d_{number}/BiasAdd, op=BiasAdd) " for number in (59, 67, 75))
    assert f"Found 3 possible outputs: {outputs}" in printed


def test_inspect_counts_the_work_of_a_deploy_model_as_dnnc_does(data, capsys):
    yolo2dpu.build("inspect", model=data / "vendor/miniresnet_dnndk31/deploy_model.pb")
    assert "Work: 267.23 MOPS" in capsys.readouterr().out


def test_a_deploy_model_and_its_quantize_eval_model_have_the_same_work(data):
    folder = data / "vendor/cfgflow_vai1x"
    deploy = summarize_graph_def(folder / "deploy_model.pb")
    quantize_eval = summarize_graph_def(folder / "quantize_eval_model.pb")
    assert deploy.operations is not None
    assert deploy.operations == quantize_eval.operations
