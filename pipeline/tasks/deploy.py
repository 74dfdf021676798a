"""Send the package to the board, test it there, and then switch to it."""

import tempfile
from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.artifacts.board_files import require_elf
from yolo2dpu.pipeline.artifacts.schemas.compilation import Checks
from yolo2dpu.pipeline.deployment.remote_settings import boot_arguments, remote_of
from yolo2dpu.pipeline.deployment.ssh import connection_to, deploy
from yolo2dpu.pipeline.engine.task import Job, Work
from yolo2dpu.pipeline.forcing import stop_unless_forced
from yolo2dpu.pipeline.settings import Settings


def check_board_settings(settings: Settings, task: str) -> None:
    """Refuse a host= that is missing, and a host=, ssh= or remote= that is malformed. `task` is named in the error."""
    if settings.host is None:
        raise UserError(f"{task} needs the board's address. Add host=root@192.168.2.99, for example.")
    connection_to(settings.ssh, settings.host)
    remote_of(settings.remote, settings.name)


def _check(settings: Settings) -> None:
    """Refuse settings that would not reach a board, and a boot= that would not run."""
    check_board_settings(settings, "deploy")
    boot_arguments(settings.boot, has_app=True)  # only the package can tell, which may be all that is here


def _run(job: Job) -> None:
    """Send package.tar.gz, and read nothing else: it may be all that this machine has."""
    from yolo2dpu.pipeline.deployment.archives import read_manifest, with_todays_installer

    settings = job.settings
    archive = job.out / "package.tar.gz"
    manifest = read_manifest(archive)
    require_elf(manifest, job.out)
    checks = Checks.model_validate(manifest.get("checks", {}))
    if checks.forced:
        stop_unless_forced(settings, f"{archive} is known to be wrong: {', and '.join(checks.forced)}.")
    if checks.ap50 is None:
        say(checks.accuracy)
    remote = remote_of(settings.remote, manifest["kernel"])
    boot = boot_arguments(settings.boot, has_app=bool(manifest.get("app")))
    with tempfile.TemporaryDirectory() as scratch:
        sent = with_todays_installer(archive, manifest, Path(scratch))
        deploy(sent, settings.ssh, str(settings.host), remote, boot)
    is_started = bool(boot) or (boot is None and manifest.get("app"))  # and the board has said so
    if not is_started:
        command = "app" if manifest.get("app") else "detect IMAGE"
        say(f"On the board, go to {remote} and run `python3 run.py {command}`.")


WORK = Work(
    run=_run,
    example="model=my.cfg calib=photos host=root@192.168.2.99",
    also_takes=("host", "ssh", "remote", "boot", "force"),
    check=_check,
)
