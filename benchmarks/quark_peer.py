"""Quantize an ONNX model with AMD Quark's XINT8. Runs in Quark's own environment; see docs/benchmarks.md.

python quark_peer.py plain|equalized|adaround FLOAT.onnx IMAGES.npy OUT.onnx
"""

import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader
from quark.onnx import AdaRoundConfig, CLEConfig, ModelQuantizer, QConfig, QLayerConfig, XInt8Spec


class Reader(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, images: np.ndarray) -> None:
        self._feeds = ({name: image[None] / np.float32(255)} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def main(variant: str, model: str, images: str, out: str) -> None:
    algorithms = {
        "plain": [],
        "equalized": [CLEConfig()],
        "adaround": [CLEConfig(), AdaRoundConfig(num_iterations=1000, batch_size=2)],
    }[variant]
    config = QConfig(QLayerConfig(activation=XInt8Spec(), weight=XInt8Spec()), algo_config=algorithms)
    reader = Reader(onnx.load(model).graph.input[0].name, np.load(images))
    started = time.perf_counter()
    ModelQuantizer(config).quantize_model(model, out, reader)
    Path(out).with_suffix(".seconds").write_text(str(time.perf_counter() - started))


if __name__ == "__main__":
    main(*sys.argv[1:])
