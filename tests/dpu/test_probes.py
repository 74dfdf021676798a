"""The probes: one small, safely ordered node for each form that a program uses."""

import numpy as np
import pytest

from support.faulty_dpu import SPOILS, FaultyEmulator
from support.graphs import Builder, random_graph, small_detector
from support.kernels import B1152, compiled
from support.programs import DPUS
from yolo2dpu.dpu import isa
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.elf_reader import parse_elf
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.envelope import instruction_forms
from yolo2dpu.dpu.ordering import first_hazard
from yolo2dpu.dpu.probe_samples import choose_samples
from yolo2dpu.dpu.probes import probe_kernel


def probes_of(kernel):
    """A kernel's probes as the board reads them, and the names of each one's forms."""
    chosen = choose_samples([kernel])
    probes = debug_twin(probe_kernel([sample for sample, _ in chosen], kernel))
    return parse_elf(write_elf(probes)), [names for _, names in chosen]


def unseen_names(kernel):
    """The names of a kernel's unseen forms, apart from backlogs of tokens, which no single instruction has."""
    forms = (form for node in kernel.nodes for each in instruction_forms(node, kernel.dpu) for form in each)
    return {form.name for form in forms if not form.is_seen and not form.quantity.startswith("tokens")}


@pytest.mark.parametrize("seed", range(15))
def test_the_probes_of_any_program_run_have_no_hazard_and_use_its_unseen_forms_and_no_others(seed):
    dpu = DPUS[seed % len(DPUS)]
    kernel = compiled(random_graph(seed, dpu, layers=4), dpu)
    probes, _ = probes_of(kernel)
    Emulator(probes).run()
    assert first_hazard(probes) is None
    assert unseen_names(probes) == unseen_names(kernel)


def test_each_probe_after_the_plain_ones_brings_one_new_form():
    _, names = probes_of(compiled(small_detector(), B1152))
    known = set()
    for forms in names:
        new = set(forms) - known
        assert len(new) <= 1 or any(name.startswith("any ") for name in new), new
        known |= new
    assert {"CONV kernel 3x3", "CONV act 3", "strided DPTWISE 3x3/2", "POOL max 2x2/1", "any ELEW"} <= known


def test_a_convolutions_probe_gives_many_values_and_few_that_saturate():
    probes, _ = probes_of(compiled(small_detector(), B1152))
    emulator = Emulator(probes)
    before = emulator.io.copy()
    convolving = [node for node in probes.nodes if any(isinstance(each, isa.Convolve) for each in node.instructions)]
    assert len(convolving) > 5
    for node in convolving:
        emulator.run_node(node)
        result = emulator.tensor(node.outputs[0])
        computed = result[~np.isin(_words(result), _words(before))]
        assert len(np.unique(computed)) > 30
        assert np.isin(computed, [-128, 127]).mean() < 0.1


def test_a_conv_that_writes_the_first_group_has_a_probe_that_shows_its_fault_and_saves_from_the_second():
    form = "CONV out_bank in the first group"
    build = Builder((8, 60, 24))
    probes, names = probes_of(compiled(build.graph(build.piecewise(build.conv("image", 24)))))
    sound = Emulator(probes)
    faulty = FaultyEmulator(probes, SPOILS, form, hang=None)
    sound.run()
    faulty.run()
    differs = [(sound.tensor(node.outputs[0]) != faulty.tensor(node.outputs[0])).any() for node in probes.nodes]
    assert differs == [form in forms for forms in names]
    assert any(differs)
    saves = [each for node in probes.nodes for each in node.instructions if isinstance(each, isa.Save)]
    assert {save.bank for save in saves} <= set(B1152.image_group(1))


def _words(values):
    """The words of 12 bytes in an array, each as one opaque value."""
    return np.ascontiguousarray(values).view("V12").reshape(values.shape[:-1] or -1)
