"""Put the board back on the package that it had before the last `deploy`."""

from yolo2dpu.pipeline.deployment.remote_settings import remote_of
from yolo2dpu.pipeline.deployment.ssh import rollback
from yolo2dpu.pipeline.engine.task import Work
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.tasks.deploy import check_board_settings


def _check(settings: Settings) -> None:
    """Refuse settings that would not reach a board."""
    check_board_settings(settings, "rollback")


def _go_back(settings: Settings) -> None:
    """Switch the board to its previous package. This is the task's `show`, since it needs no output folder."""
    rollback(settings.ssh, str(settings.host), remote_of(settings.remote, settings.name))


WORK = Work(
    example="host=root@192.168.2.99",
    also_takes=("host", "ssh", "remote", "name"),
    check=_check,
    show=_go_back,
)
