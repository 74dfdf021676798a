"""The published models that model= takes by name. Nothing heavy is imported."""

from dataclasses import dataclass

NAMED_MODEL_SIZE = 416, 416  # some of their files are fixed at 640x640, which takes the DPU over twice as long


@dataclass(frozen=True)
class NamedModel:
    """A published model: its file's name, checksum and licence, and where to download it from, best first."""

    file: str
    sha256: str
    licence: str
    addresses: tuple[str, ...]  # with {} for the file's name

    @property
    def urls(self) -> list[str]:
        """The file's addresses, best first."""
        return [address.format(self.file) for address in self.addresses]


_YOLOV3 = (
    "https://github.com/ultralytics/yolov3/releases/download/v8/{}",
    "https://sourceforge.net/projects/yolov3.mirror/files/v8/{}/download",
    "https://data.pjreddie.com/files/{}",  # the author's two hosts often answer 403
    "https://pjreddie.com/media/files/{}",
)
_YOLOV4 = (
    "https://github.com/AlexeyAB/darknet/releases/download/yolov4/{}",
    "https://github.com/hank-ai/darknet/releases/download/v2.0/{}",
)
_YOLOV5 = ("https://github.com/ultralytics/yolov5/releases/download/v7.0/{}",)
_YOLOV8 = ("https://github.com/ultralytics/assets/releases/download/v8.4.0/{}",)
_YOLOX = ("https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/{}",)

_PUBLIC_DOMAIN = "public domain"
_COPYLEFT = "A product that contains it may have to publish its own source"
_GPL = f"GPL-3.0. {_COPYLEFT}"
_AGPL = f"AGPL-3.0. {_COPYLEFT}, even if it is only used over a network"
_APACHE = "Apache-2.0"

NAMED_MODELS = {
    "yolov3": NamedModel(
        "yolov3.weights", "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297", _PUBLIC_DOMAIN, _YOLOV3
    ),
    "yolov3-tiny": NamedModel(
        "yolov3-tiny.weights",
        "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
        _PUBLIC_DOMAIN,
        _YOLOV3,
    ),
    "yolov4-tiny": NamedModel(
        "yolov4-tiny.weights",
        "cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
        _PUBLIC_DOMAIN,
        _YOLOV4,
    ),
    "yolov5n": NamedModel(
        "yolov5n.onnx", "04f0e55c26f58d17145b36045780fe1250d5bd2187543e11568e5141d05b3262", _GPL, _YOLOV5
    ),
    "yolov5s": NamedModel(
        "yolov5s.onnx", "8bc25a47abdbe2fd23e30eb948746bf856b031ea3cc815166687f52db9f8c659", _GPL, _YOLOV5
    ),
    "yolov8n": NamedModel(
        "yolov8n.onnx", "b2bc52f40e8e1c532427d5bde3575a5d5b571b739fab2c6df443733ed1589cbd", _AGPL, _YOLOV8
    ),
    "yolov8s": NamedModel(
        "yolov8s.onnx", "111b9b7df6f1256ec4fa9c9258f10bd824a48da75f7bc575d2f2634c2171ebf7", _AGPL, _YOLOV8
    ),
    "yolox-nano": NamedModel(
        "yolox_nano.onnx", "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d", _APACHE, _YOLOX
    ),
    "yolox-tiny": NamedModel(
        "yolox_tiny.onnx", "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7", _APACHE, _YOLOX
    ),
}
# Those whose file holds weights alone. darknet/official.py has their cfgs, which cfg= takes by the same names.
DARKNET_NAMES = tuple(name for name, model in NAMED_MODELS.items() if model.file.endswith(".weights"))
