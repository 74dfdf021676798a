"""The work of each task that dodo.py lists, as `WORK` in the file of the task's name.

Every command imports all these files, even to find that nothing needs to run. So whatever brings numpy, OpenCV or
TensorFlow is imported inside the function that uses it.
"""
