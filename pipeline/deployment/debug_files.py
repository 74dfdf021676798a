"""The files with which a failed self-test finds its fault: two debug kernels, and what each gives on the emulator."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from yolo2dpu.board.device.debug_kernel import (
    DEBUG_ELF,
    LAYERS,
    PROBES,
    PROBES_ELF,
    RECORD_VERSION,
    fingerprint,
    probe_input,
)
from yolo2dpu.common.console import track
from yolo2dpu.dpu.debug import debug_twin
from yolo2dpu.dpu.elf_writer import write_elf
from yolo2dpu.dpu.emulator import Emulator
from yolo2dpu.dpu.envelope import OVERLAPPING_NODES, Form, has_overlapping_nodes, unseen_forms
from yolo2dpu.dpu.kernel import Kernel, Node, boundary_nodes, node_names
from yolo2dpu.dpu.probe_samples import choose_samples
from yolo2dpu.dpu.probes import probe_kernel
from yolo2dpu.network.graph import Attention, Graph


def layer_files(kernel: Kernel, graph: Graph, sample: np.ndarray) -> dict[str, bytes]:
    """The two files that find the first wrong layer, by their names in the package.

    One is the kernel in debug mode, without the parameters, which the board takes from the real one. The other has a
    fingerprint of each node's outputs for the input `sample`. There are none if the kernel lacks the graph's ends.
    """
    twin = debug_twin(kernel)
    nodes = [node for node in kernel.nodes if node.code]
    twin_nodes = {node.name: twin_node for node, twin_node in zip(nodes, twin.nodes, strict=True)}
    ends = boundary_nodes(graph)
    if not twin_nodes.keys() >= set(ends):
        return {}
    emulator = Emulator(twin)
    emulator.tensor(twin_nodes[ends[0]].inputs[0])[:] = sample
    attention_nodes = {node for layer, node in node_names(graph).items() if isinstance(graph[layer], Attention)}
    layers = []
    for node in track(nodes, "recording each layer", [len(node.code) for node in nodes]):
        unseen = unseen_forms(replace(kernel, nodes=(node,)))
        names = [Form(entry.quantity, value).name for entry in unseen for value in entry.values]
        entry = _record_node(emulator, twin_nodes[node.name], node.name)
        layers.append(entry | {"unseen_forms": names, "is_attention": node.name in attention_nodes})
    twin_ends = [twin_nodes[name].name for name in ends]
    record = {"version": RECORD_VERSION, "compiler": kernel.compiler, "ends": twin_ends, "layers": layers}
    if has_overlapping_nodes(kernel):
        record["forms_between_layers"] = [OVERLAPPING_NODES.name]
    without_parameters = replace(twin, parameters=bytes(4))  # one word stands in for them
    return {LAYERS: json.dumps(record).encode(), DEBUG_ELF: write_elf(without_parameters)}


def probe_files(kernels: Sequence[Kernel]) -> dict[str, bytes]:
    """The two files that find a failing form of any of some kernels, of which the most cautious comes first.

    One is the kernel of probes. The other has each probe's forms, and a fingerprint of its result.
    """
    chosen = choose_samples(kernels)
    probes = debug_twin(probe_kernel([sample for sample, _ in chosen], kernels[0]))
    emulator = Emulator(probes)
    noise = probes.tensors[0]
    emulator.tensor(0)[:] = probe_input(noise.shape)
    layers = [
        _record_node(emulator, node, f"the probe of {'; '.join(forms)}") | {"forms": forms}
        for node, (_, forms) in zip(probes.nodes, chosen, strict=True)
    ]
    last = probes.nodes[-1]
    record = {
        "version": RECORD_VERSION,
        "ends": [probes.nodes[0].name, last.name],
        "shapes": [noise.shape, probes.tensors[last.outputs[0]].shape],
        "layers": layers,
    }
    return {PROBES: json.dumps(record).encode(), PROBES_ELF: write_elf(probes)}


def _record_node(emulator: Emulator, node: Node, title: str) -> dict[str, Any]:
    """Run a debug kernel's next node, and return its entry in a record's `layers`, where `title` is its `layer`."""
    emulator.run_node(node)
    outputs = [fingerprint(emulator.tensor(index)) for index in node.outputs]
    return {"layer": title, "node": node.name, "outputs": outputs}
