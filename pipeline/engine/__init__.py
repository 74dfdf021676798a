"""Running a list of tasks on doit.

A command's settings become a `Request` (remembered.py). A `Pipeline` (runner.py) hands the tasks to doit, which calls
back into the command's `Session`. That asks the `Stamps` whether a task is current, and has the `Workspace` run it.
"""
