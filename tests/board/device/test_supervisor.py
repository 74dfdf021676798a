"""The supervisor under the board's Python, with a library that keeps failing."""

import pytest


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"STANDIN_FAULT_EVERY": "1"}, "keeps timing out"),
        ({"STANDIN_FAULT_EVERY": "-1"}, "signal 11"),
        ({"STANDIN_REFUSE": "fail to open DPU device"}, "There is no DPU"),
        ({"STANDIN_REFUSE": "DPU configuration mismatch"}, "another DPU"),
        ({"STANDIN_REFUSE": "DPU driver version mismatch with N2Cube. DPU driver version: 2.2.0"}, "too old"),
        ({"STANDIN_REFUSE": "No version info in DPU Driver version file"}, "install.sh"),
        ({"STANDIN_REFUSE": "Fail to map memory for DPU Kernel yolo: Address: 0x0, Size: 9"}, "cma=256M"),
        ({"STANDIN_REFUSE": "DPU configuration mismatch for kernel yolo.\nPlease update DNNC to"}, "DNNDK releases"),
        ({"YOLO2DPU_LIBN2CUBE": "absent/libn2cube.so"}, "Install DNNDK"),
    ],
)
def test_lasting_failures_name_their_fix(board, scenes, env, message):
    assert message in board.run("detect", scenes / "0000.png", ok=False, env=env).stderr
