"""The package, sent to the board and tested there."""

from yolo2dpu.common._console import say
from yolo2dpu.common._errors import UserError
from yolo2dpu.pipeline._deployment.remote_settings import boot_arguments, remote_folder
from yolo2dpu.pipeline._deployment.ssh import connection_to, deploy
from yolo2dpu.pipeline._settings import Settings
from yolo2dpu.pipeline._task import Job, Task
from yolo2dpu.pipeline._tasks.shared import require_elf, warn_of_faulty_elf


def _remote(settings: Settings) -> str:
    return remote_folder(settings.remote or f"yolo2dpu-{settings.name}")


def _check(settings: Settings) -> None:
    if settings.host is None:
        raise UserError("deploy needs the board's address. Add host=root@192.168.2.99, for example.")
    connection_to(settings.ssh, settings.host)
    _remote(settings)
    boot_arguments(settings.boot)


def _run(job: Job) -> None:
    settings = job.settings
    require_elf(settings)
    warn_of_faulty_elf(settings)
    remote = _remote(settings)
    deploy(job.out / "package.tar.gz", settings.ssh, str(settings.host), remote, boot_arguments(settings.boot))
    say(f"On the board, go to {remote} and run `python3 run.py detect IMAGE`.")


TASK = Task(
    "deploy",
    "send the package to host= over ssh, switch to it, and run its self-test",
    _run,
    needs=lambda _: ["package"],
    check=_check,
    always=True,
)
