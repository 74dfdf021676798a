"""Jobs that are given another form, to keep the lanes and the engines busy."""

from support.graphs import Builder
from support.programs import assert_compiles_correctly
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.addresses import with_inits


def inits_of(kernel, kind):
    """The INIT that is in force for each instruction of a kind in a kernel's last node but one."""
    steps = with_inits(kernel.nodes[-2].instructions)
    return [inits.window(instruction) for instruction, inits in steps if isinstance(instruction, kind)]


def test_a_pointwise_layer_with_a_shortcut_fills_every_strip_and_saves_each_pixel_once():
    build = Builder((13, 13, 256))
    shortcut = build.conv("image", 128)
    total = build.add(build.conv("image", 128), shortcut)
    kernel = assert_compiles_correctly(build.graph(build.relu(total)))
    assert {init.rows for init in inits_of(kernel, isa.Convolve)} == {4}
    saves = [each for each in kernel.nodes[-2].instructions if isinstance(each, isa.Save)]
    assert sum(save.length * save.channels for save in saves) == 13 * 13 * 128


def test_a_large_depthwise_layer_leaves_its_engine_to_its_activation():
    build = Builder((26, 52, 20))
    activated = build.piecewise(build.conv("image", 0, (3, 3), kind="depthwise"))
    kernel = assert_compiles_correctly(build.graph(build.relu(activated)))
    assert 3 in {init.kh for init in inits_of(kernel, isa.Convolve)}
    assert 3 not in {init.kh for init in inits_of(kernel, isa.Depthwise)}
