"""`yolo2dpu.build`: the command line's tasks, from Python."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from yolo2dpu.common.errors import UserError
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.fit_first import prepared_pipeline


def build(*tasks: str, **settings: Any) -> Path:
    """Run tasks from Python as the command line would, and return the output folder.

    build("quantize", model="my.cfg", calib="photos")
    """
    for name in tasks:
        if name not in TASKS:
            nearest = get_close_matches(name, TASKS, n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            raise UserError(f"there is no task {name}.{hint} There are {', '.join(TASKS)}.")
    with plain_errors():
        pipeline = prepared_pipeline(TASKS, settings, tasks, quiet=True)
    status = pipeline.main(["run", *tasks])
    if status != 0:
        raise pipeline.session.error or UserError("doit could not run the tasks. Its own message is above.")
    return pipeline.session.settings.out
