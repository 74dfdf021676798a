"""The architectures of Darknet's official models, as cfg text. named_models.py says where their weights are."""

from collections.abc import Iterator

from yolo2dpu.board.model.description import FIELDS_BEFORE_CLASSES
from yolo2dpu.network.formats.darknet.cfg import section_text

# In the order of the official weights, and in Darknet's spelling.
COCO_NAMES = tuple(
    name.replace("_", " ")
    for name in """
    person bicycle car motorbike aeroplane bus train truck boat traffic_light fire_hydrant stop_sign
    parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie
    suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard
    tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot
    hot_dog pizza donut cake chair sofa pottedplant bed diningtable toilet tvmonitor laptop mouse remote
    keyboard cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear
    hair_drier toothbrush
    """.split()  # noqa: SIM905
)
_TINY_ANCHORS = "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"


def leaky_conv(filters: int, size: int, stride: int = 1) -> str:
    """The cfg text of a convolution with a batch norm and a leaky ReLU."""
    return section_text(
        "convolutional", batch_normalize=1, filters=filters, size=size, stride=stride, pad=1, activation="leaky"
    )


def residual_stage(filters: int, blocks: int) -> str:
    """The cfg text of a stage of Darknet-53: a convolution of stride 2, then so many residual blocks."""
    shortcut = section_text("shortcut", **{"from": -3}, activation="linear")
    block = leaky_conv(filters // 2, 1) + leaky_conv(filters, 3) + shortcut
    return leaky_conv(filters, 3, stride=2) + block * blocks


def head_sections(mask: str, anchors: str, classes: int = 80, **keys: object) -> str:
    """The cfg text of a head: the convolution that gives its logits, and its [yolo] section with any `keys`."""
    filters = len(mask.split(",")) * (FIELDS_BEFORE_CLASSES + classes)
    logits = section_text("convolutional", filters=filters, size=1, stride=1, pad=1, activation="linear")
    anchor_count = len(anchors.split(",")) // 2
    return logits + section_text("yolo", mask=mask, anchors=anchors, classes=classes, num=anchor_count, **keys)


def rejoin_sections(filters: int, backbone_layer: int) -> str:
    """The cfg text that leads from a head to the next finer one: upsampling, and a concat with `backbone_layer`."""
    upsampled = section_text("route", layers=-4) + leaky_conv(filters, 1) + section_text("upsample", stride=2)
    return upsampled + section_text("route", layers=f"-1,{backbone_layer}")


def _yolov3() -> Iterator[str]:
    """Yield the cfg text of YOLOv3's layers."""
    anchors = "10,13, 16,30, 33,23, 30,61, 62,45, 59,119, 116,90, 156,198, 373,326"
    yield leaky_conv(32, 3)
    for filters, blocks in (64, 1), (128, 2), (256, 8), (512, 8), (1024, 4):
        yield residual_stage(filters, blocks)
    for filters, mask, backbone_layer in (512, "6,7,8", None), (256, "3,4,5", 61), (128, "0,1,2", 36):
        if backbone_layer is not None:
            yield rejoin_sections(filters, backbone_layer)
        yield (leaky_conv(filters, 1) + leaky_conv(2 * filters, 3)) * 3 + head_sections(mask, anchors)


def _yolov3_tiny() -> Iterator[str]:
    """Yield the cfg text of YOLOv3-tiny's layers."""
    for filters in 16, 32, 64, 128, 256, 512:
        yield leaky_conv(filters, 3) + section_text("maxpool", size=2, stride=1 if filters == 512 else 2)
    yield leaky_conv(1024, 3) + leaky_conv(256, 1) + leaky_conv(512, 3) + head_sections("3,4,5", _TINY_ANCHORS)
    yield rejoin_sections(128, 8) + leaky_conv(256, 3) + head_sections("1,2,3", _TINY_ANCHORS)


def _csp_block(filters: int) -> str:
    """The cfg text of a block of YOLOv4-tiny, in which half the channels go through two more convolutions."""
    half = filters // 2
    branch = section_text("route", layers=-1, groups=2, group_id=1) + leaky_conv(half, 3) * 2
    branch += section_text("route", layers="-1,-2") + leaky_conv(filters, 1)
    return leaky_conv(filters, 3) + branch + section_text("route", layers="-6,-1")


def _yolov4_tiny() -> Iterator[str]:
    """Yield the cfg text of YOLOv4-tiny's layers."""
    yield leaky_conv(32, 3, stride=2) + leaky_conv(64, 3, stride=2)
    for filters in 64, 128, 256:
        yield _csp_block(filters) + section_text("maxpool", size=2, stride=2)
    yield leaky_conv(512, 3) + leaky_conv(256, 1) + leaky_conv(512, 3)
    yield head_sections("3,4,5", _TINY_ANCHORS, scale_x_y=1.05)
    yield rejoin_sections(128, 23) + leaky_conv(256, 3) + head_sections("1,2,3", _TINY_ANCHORS, scale_x_y=1.05)


def _cfg(layers: Iterator[str]) -> str:
    """The text of a whole cfg that has those layers at 416x416."""
    return section_text("net", width=416, height=416, channels=3) + "".join(layers)


OFFICIAL_CFGS = {"yolov3": _cfg(_yolov3()), "yolov3-tiny": _cfg(_yolov3_tiny()), "yolov4-tiny": _cfg(_yolov4_tiny())}
