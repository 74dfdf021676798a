"""Stopping where the result is known to be wrong, unless the user insists."""

from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.settings import Settings


def stop_unless_forced(settings: Settings, fault: str) -> None:
    """Raise a `UserError` with the sentence `fault`, or with force=yes only warn of it."""
    if not settings.force:
        raise UserError(f"{fault} To go on regardless, add force=yes.")
    warn(f"{fault} force=yes goes on regardless.")
