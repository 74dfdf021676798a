"""A stand-in for dnnc v3.00. It checks the flags and the model, and writes an ELF of the real layout.

It compiles nothing: the tensor section is text, for the stand-in library. STANDIN_DNNC makes it difficult:
`picky` rejects the default encodings, `split` makes two kernels, and `old` is DNNDK 3.0's.
"""

import argparse
import os
import struct
import sys
from pathlib import Path

import numpy as np


def make_elf(kernel, nodes, tensors=b"", parameters=b"", machine=40):
    symbols = b"\0" + b"".join(f"_dpu_{kernel}_{node}_code\0".encode() for node in nodes)
    parts = {"metadata": bytes(48), "tensor": tensors, "parameter": parameters, "code": bytes(16)}
    sections = {".strtab": b""} | {f".deephi.{name}.{kernel}": data for name, data in parts.items()}
    names = sections[".strtab"] = symbols + b"".join(name.encode() + b"\0" for name in sections)
    body, table = b"", bytes(40)
    for name, data in sections.items():
        kind = 3 if name == ".strtab" else 1
        table += struct.pack(
            "<10I", names.index(name.encode() + b"\0"), kind, 0, 0, 52 + len(body), len(data), 0, 0, 1, 0
        )
        body += data
    header = struct.pack(
        "<HHIIIIIHHHHHH", 1, machine, 1, 0, 0, 52 + len(body), 0x5000000, 52, 0, 0, 40, len(sections) + 1, 1
    )
    return b"\x7fELF\1\1\1" + bytes(9) + header + body + table


def shapes_of(nodes):
    shapes = {}
    for node in nodes:
        attribute = node.attr
        if node.op == "Placeholder":
            shapes[node.name] = np.array([side.size for side in attribute["shape"].shape.dim[1:]])
            continue
        shape = shapes[node.input[0]].copy()
        if "strides" in attribute:
            kernel = (
                [side.size for side in attribute["weights"].tensor.tensor_shape.dim]
                if "weights" in attribute
                else attribute["ksize"].list.i[1:]
            )
            lost = 0 if attribute["padding"].s == b"SAME" else np.array(kernel[:2]) - 1
            shape[:2] = -(-(shape[:2] - lost) // list(attribute["strides"].list.i[1:3]))
            shape[2] = kernel[3] if node.op == "Conv2D" else shape[2]
        elif node.op == "Pad":
            shape += np.frombuffer(attribute["paddings"].tensor.tensor_content, "<i4").reshape(4, 2)[1:].sum(axis=1)
        elif node.op == "ConcatV2":
            shape[2] = sum(shapes[name][2] for name in node.input)
        elif node.op == "DeephiResize":
            by_size = "size_h" in attribute
            shape[:2] = [
                attribute[f"size_{side}"].i if by_size else attribute[f"scale_{side}"].i * n
                for side, n in zip("hw", shape, strict=False)
            ]
        shapes[node.name] = shape
    return shapes


def main():
    mood = os.environ.get("STANDIN_DNNC")
    if mood == "old":
        sys.exit("[DNNC][Error] Unrecognized option --dcf")
    parser = argparse.ArgumentParser()
    for flag, choices in {"parser": ["tensorflow"], "cpu_arch": ["arm32"], "mode": ["normal"]}.items():
        parser.add_argument(f"--{flag}", choices=choices, required=True)
    for flag in "frozen_pb", "dcf", "output_dir":
        parser.add_argument(f"--{flag}", type=Path, required=True)
    parser.add_argument("--net_name", required=True)
    parser.add_argument("--save_kernel", action="store_true")
    flags = parser.parse_args()
    assert flags.dcf.read_bytes().startswith(b"\x08\x01\x1a")
    if mood == "split":
        print(
            "\x1b[0;33m[DNNC][Warning] layer [up_1] (type: "
            "DeephiResize) is not supported in DPU, deploy it in CPU instead."
        )
        (flags.output_dir / f"dpu_{flags.net_name}_0.elf").write_bytes(make_elf(f"{flags.net_name}_0", []))
        return
    from tensorflow.core.framework.graph_pb2 import GraphDef

    nodes = GraphDef.FromString(flags.frozen_pb.read_bytes()).node
    if mood == "picky" and any("scale_h" in node.attr for node in nodes):
        sys.exit("[DNNC][Fatal] Check failed for condition [has_attr(size_h)]")
    shapes, used = shapes_of(nodes), {name for node in nodes for name in node.input}
    convs = [node for node in nodes if "weights" in node.attr]
    ends = [(convs[0], nodes[0]), *((node, node) for node in nodes if node.name not in used)]
    table = "".join(
        "TENSOR {} {} {} {} {}\n".format(
            node.name.replace("/", "_"), *shapes[tensor.name], tensor.attr["opos"].list.i[1]
        )
        for node, tensor in ends
    )
    parameters = b"".join(
        (np.frombuffer(node.attr[key].tensor.tensor_content, "<f4") * 2.0 ** node.attr[f"{key[0]}pos"].list.i[1])
        .astype(np.int8)[::-1]
        .tobytes()
        for node in convs
        for key in ("bias", "weights")
    )
    elf = make_elf(flags.net_name, [node.name.replace("/", "_") for node in convs], table.encode() + b"\0", parameters)
    (flags.output_dir / f"dpu_{flags.net_name}.elf").write_bytes(elf)


if __name__ == "__main__":
    main()
