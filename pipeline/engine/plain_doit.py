"""What lets a plain `doit` run dodo.py, though importing dodo.py does nothing."""

import sys
from functools import cached_property
from typing import Any

from yolo2dpu.pipeline.engine.command_line import pipeline_for
from yolo2dpu.pipeline.engine.runner import Pipeline
from yolo2dpu.pipeline.engine.task import Tasks


class PlainDoit(dict[str, Any]):
    """A DOIT_CONFIG that is worked out from the command line when doit first reads it.

    doit insists on a dict, and reads it through `items`, before it loads any task.
    """

    def __init__(self, tasks: Tasks) -> None:
        super().__init__()
        self._tasks = tasks

    @cached_property
    def pipeline(self) -> Pipeline:
        """The pipeline for doit's command line. Making it also sets up the process, such as what Ctrl-C does."""
        return pipeline_for(self._tasks, sys.argv[1:])

    def items(self) -> Any:
        """The names and values of the pipeline's configuration of doit."""
        return self.pipeline.config.items()
