"""Sizes past which input is refused before anything is allocated for it. All are far above real use."""

from yolo2dpu.common.errors import UserError

LAYERS = 2_000  # YOLOv3 has 107
KERNEL_SIDE = 64  # a kernel size or a stride
INPUT_SIDE = 8_192
TENSOR_VALUES = 1 << 28  # YOLOv3's largest tensor at 608x608 has 12 million
PARAMETERS = 500_000_000  # YOLOv3 has 62 million, and protobuf ends at 2 GB
IMAGE_PIXELS = 150_000_000
IMAGE_BYTES = 512 << 20
TEXT_BYTES = 64 << 20  # names, lists, .hwh, one image's labels
ELF_BYTES = 512 << 20  # the file, and its IO region. YOLOv3's file has 64 MB, and the board 512
CODE_BYTES = 32 << 20  # YOLOv3 has 2 MB
LINES = 4_000_000  # Open Images lists 1.7 million pictures
ITEMS = 4_000_000  # tags in an XML file
SETTINGS_BYTES = 1 << 18  # yolo2dpu.toml, data.yaml
NESTING = 100  # of JSON
JSON_ITEM_BYTES = 32 << 20  # one entry of a streamed file
ARCHIVE_FILES = 2_000_000
ARCHIVE_BYTES = 64 << 30  # unpacked
ARCHIVE_RATIO = 200  # pictures hardly shrink, and labels by 20 times
APP_FILES = 5_000  # requests has 150, with the libraries that it needs
APP_BYTES = 64 << 20
COCO_JSON_BYTES = 8 << 30  # train2017's is 450 MB


def enforce(amount: int, limit: int, what: str, fix: str) -> None:
    """Raise a `UserError` if `amount` is over `limit`. The message starts with `what` and ends with `fix`."""
    if amount > limit:
        raise UserError(f"{what}: {amount:,} is over the limit of {limit:,}. {fix}")
