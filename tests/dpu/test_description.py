"""Which DPUs a package can be made for."""

import pytest

from yolo2dpu.dpu.dcf import read_dpu
from yolo2dpu.dpu.description import Dpu, missing_options, why_unserved

# The DPU of a real design for the EBAZ4205.
B512 = Dpu(
    instruction_set=0x141, input_parallel=8, output_parallel=8, leaky_relu=0, depthwise_parallel=0, average_pool=0
)


def test_a_dpu_of_vitis_ai_is_told_what_to_build_and_not_to_use_dnnc():
    reason = why_unserved(B512)
    assert reason.startswith("is for target 1.4.1")
    assert "Its B512 belongs to Vitis AI" in reason
    assert reason.endswith("lacks: LeakyReLU, DepthWiseConv, AveragePool.")
    assert "dnnc" not in reason


def test_another_target_is_let_through_for_another_compiler():
    assert why_unserved(B512, has_other_compiler=True) is None


def test_unknown_banks_of_our_target_are_left_to_dnnc():
    assert why_unserved(Dpu(weights_depth=4096)).endswith("with compiler=dnnc.")


@pytest.mark.parametrize("name", ["pynqz2_dpu.dcf", "B800.dcf", "ZedBoard.dcf"])
def test_the_real_zynq_7000_dpus_of_dnndk_are_known(data, name):
    assert why_unserved(read_dpu(data / "vendor/dcf" / name)) is None


@pytest.mark.parametrize("name", ["Ultra96.dcf", "ZCU104.dcf", "vai_B1600.dcf"])
def test_a_real_64_bit_board_is_refused_whatever_compiles(data, name):
    assert "64-bit" in why_unserved(read_dpu(data / "vendor/dcf" / name), has_other_compiler=True)


def test_the_zedboards_dpu_lacks_two_options(data):
    assert missing_options(read_dpu(data / "vendor/dcf/ZedBoard.dcf")) == ["LeakyReLU", "DepthWiseConv"]
