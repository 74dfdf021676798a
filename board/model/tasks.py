"""What a model finds, by Ultralytics' names. It needs no numpy, so a command that is up to date may import it."""

DETECT = "detect"  # boxes
POSE = "pose"  # boxes with keypoints
SEGMENT = "segment"  # boxes with masks
OBB = "obb"  # rotated boxes
