"""The board, put back on the package that it had before the last `deploy`."""

from yolo2dpu.pipeline.deployment.remote_settings import remote_of
from yolo2dpu.pipeline.deployment.ssh import rollback
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.tasks.shared import check_board_settings


def _check(settings: Settings) -> None:
    check_board_settings(settings, "rollback")


def _go_back(settings: Settings) -> None:
    rollback(settings.ssh, str(settings.host), remote_of(settings.remote, settings.name))


TASK = Task("rollback", "put host= back on the package before the last deploy", None, check=_check, show=_go_back)
