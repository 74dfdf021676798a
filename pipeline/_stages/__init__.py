"""One module per task: what it needs, what it reads, and the library calls that do its work.

The libraries are imported inside each `_run`, so that listing tasks, or finding them current, is instant.
"""

from yolo2dpu.pipeline._stages import (
    _calibrate,
    _compile,
    _dataset,
    _deploy,
    _detect,
    _dump,
    _evaluate,
    _export,
    _finetune,
    _fit,
    _freeze,
    _inspect,
    _package,
    _prune,
    _quantize,
    _rehearse,
    _report,
    _validation,
)

_MODULES = (
    _freeze,
    _inspect,
    _dataset,
    _prune,
    _calibrate,
    _finetune,
    _quantize,
    _validation,
    _evaluate,
    _report,
    _detect,
    _dump,
    _export,
    _fit,
    _compile,
    _package,
    _rehearse,
    _deploy,
)
STAGES = {module.STAGE.name: module.STAGE for module in _MODULES}
