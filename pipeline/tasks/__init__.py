"""One module per task: what it needs, what it reads, and the library calls that do its work.

The libraries are imported inside each `_run`, so that listing tasks, or finding them current, is instant.
"""

from yolo2dpu.pipeline.tasks import (
    calibrate,
    compile,
    data,
    dataset,
    deploy,
    detect,
    dump,
    evaluate,
    export,
    finetune,
    fit,
    freeze,
    inspect,
    package,
    prune,
    quantize,
    rehearse,
    report,
    rollback,
    status,
    train,
    validation,
)

_MODULES = (
    data,
    train,
    freeze,
    inspect,
    dataset,
    prune,
    calibrate,
    finetune,
    quantize,
    validation,
    evaluate,
    report,
    detect,
    dump,
    export,
    fit,
    compile,
    package,
    rehearse,
    deploy,
    rollback,
    status,
)
TASKS = {module.TASK.name: module.TASK for module in _MODULES}
