"""Real exports of the reference data: unpacking them, and taking them as far as the emulator."""

import lzma
from pathlib import Path

from support.kernels import compiled
from yolo2dpu.calibration.min_diffs import calibrate
from yolo2dpu.calibration.positions import round_to_nearest
from yolo2dpu.dpu.verification import first_fault
from yolo2dpu.network.arithmetic import as_float, round_activations
from yolo2dpu.network.rewrites.piecewise import with_piecewise_activations


def unpacked(folder):
    """The path of the one ONNX file of a folder. If it is compressed, it is unpacked into the working folder."""
    (file,) = folder.glob("*.onnx*")
    if file.suffix != ".xz":
        return file
    Path(file.stem).write_bytes(lzma.decompress(file.read_bytes()))
    return Path(file.stem)


def fault_on_the_emulator(model, picture):
    """Quantize a model on one picture and compile it. Returns how the emulator differs from the simulator, or None."""
    graph = with_piecewise_activations(model).graph
    image = model.preprocessor.preprocess(picture)
    graph = round_to_nearest(graph, calibrate(graph, [image[None]], "non-overflow"))
    values = round_activations(as_float(image), graph.input.position)
    return first_fault(compiled(graph), graph, {"the picture": values})
