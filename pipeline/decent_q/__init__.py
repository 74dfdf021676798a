"""`decent_q`: the command line of Xilinx's quantizer, on the same library as yolo2dpu's tasks."""

from yolo2dpu.pipeline.decent_q.cli import main

__all__ = ["main"]
