"""Sensitivity: how much an error in each value of a network changes its detections.

head_error.py defines the error of the detections, with task_features.py for keypoints, masks and angles. hooks.py
back-propagates it and shows the gradients to observers, and the observer of tensors.py sums them up for each tensor,
channel and pixel.
"""
