"""A stand-in for dnnc v3.00. It checks the flags, and has our own compiler write the ELF under another banner.

STANDIN_DNNC makes it difficult: `picky` rejects the default encodings, `split` makes two kernels, and `old` is
DNNDK 3.0's.
"""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path


def parse_flags():
    """Parse the command line, allowing only the flags and values that a PYNQ-Z2's model needs."""
    parser = argparse.ArgumentParser()
    for flag, choices in {"parser": ["tensorflow"], "cpu_arch": ["arm32"], "mode": ["normal"]}.items():
        parser.add_argument(f"--{flag}", choices=choices, required=True)
    for flag in "frozen_pb", "dcf", "output_dir":
        parser.add_argument(f"--{flag}", type=Path, required=True)
    parser.add_argument("--net_name", required=True)
    parser.add_argument("--save_kernel", action="store_true")
    return parser.parse_args()


def write_kernel(flags, with_wrong_bias):
    """Compile the deploy model that the flags name, and write its ELF file."""
    # Imported here, so that the runs which only fail stay quick.
    from yolo2dpu.dpu.compiler import compile_graph
    from yolo2dpu.dpu.dcf import read_dpu
    from yolo2dpu.dpu.elf_writer import write_elf
    from yolo2dpu.network.formats.tensorflow.deploy import read_deploy

    graph = read_deploy(flags.frozen_pb)
    if with_wrong_bias:
        graph = graph.replacing([replace(graph.convs[3], bias=graph.convs[3].bias // 2)])
    kernel = replace(compile_graph(graph, read_dpu(flags.dcf), flags.net_name), compiler="a stand-in for dnnc")
    (flags.output_dir / f"dpu_{flags.net_name}.elf").write_bytes(write_elf(kernel))


def main():
    """Behave as dnnc does, in the way that STANDIN_DNNC names."""
    behaviour = os.environ.get("STANDIN_DNNC")
    if behaviour == "old":
        sys.exit("[DNNC][Error] Unrecognized option --dcf")
    flags = parse_flags()
    assert flags.dcf.read_bytes().startswith(b"\x08\x01\x1a")  # as every real .dcf does
    if behaviour == "split":
        print(
            "\x1b[0;33m[DNNC][Warning] layer [up_1] (type: "
            "DeephiResize) is not supported in DPU, deploy it in CPU instead."
        )
        (flags.output_dir / f"dpu_{flags.net_name}_0.elf").touch()
        return
    if behaviour == "picky" and b"scale_h" in flags.frozen_pb.read_bytes():
        sys.exit("[DNNC][Fatal] Check failed for condition [has_attr(size_h)]")
    write_kernel(flags, with_wrong_bias=False)


if __name__ == "__main__":
    main()
