"""Class names that differ only in spelling are one class."""

from yolo2dpu.datasets.labels.class_matching import match_classes


def test_darknets_spellings_match_cocos():
    darknet = ["motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor", "yeti"]
    coco = ["motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]
    assert match_classes(darknet, coco) == [*range(6), None]
