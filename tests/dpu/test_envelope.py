"""The forms of single instructions, and a program's list of those that no real B1152 program shows."""

import pytest

from support.graphs import Builder
from support.kernels import compiled
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.envelope import instruction_forms, unseen_forms


@pytest.fixture(scope="module")
def activated():
    """A kernel of one convolution that is deep enough to leave all of its activation to the depthwise engine."""
    build = Builder((2, 6, 24))
    return compiled(build.graph(build.piecewise(build.conv("image", 24, (3, 3)))))


def unseen_values(kernel, ignored=()):
    return {entry.quantity: entry.values for entry in unseen_forms(kernel, ignored)}


def test_an_activation_on_the_depthwise_engine_has_five_unseen_quantities(activated):
    assert unseen_values(activated) == {
        "DPTWISE act": ["0"],
        "DPTWISE in_bank": ["equal to out_bank"],
        "DPTWISE kernel": ["1x1", "2x2"],
        "DPTWISE out_step": ["above groups"],
        "strided DPTWISE": ["2x2/2"],
    }


def test_ignored_forms_are_left_out(activated):
    assert unseen_values(activated, {"DPTWISE kernel 1x1"})["DPTWISE kernel"] == ["2x2"]


def test_each_instruction_has_its_own_forms_with_those_of_its_init(activated):
    (node,) = activated.nodes
    names = [{form.name: form.is_seen for form in forms} for forms in instruction_forms(node, activated.dpu)]
    depthwise = [each for each in names if "DPTWISE act 0" in each]
    assert len(names) == len(node.instructions)
    assert len(depthwise) == sum(isinstance(instruction, isa.Depthwise) for instruction in node.instructions)
    assert ["DPTWISE kernel 2x2" in each for each in depthwise[:5]] == [False, False, False, False, True]
    assert depthwise[0]["DPTWISE kernel 1x1"] is False
    assert depthwise[0]["DPTWISE groups 1"] is True
