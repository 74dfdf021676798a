"""The package, sent to the board, tested there, and then switched to."""

import tempfile
from pathlib import Path

from yolo2dpu.common.console import say
from yolo2dpu.pipeline.artifacts.schemas import Checks
from yolo2dpu.pipeline.deployment.archives import read_manifest, with_todays_installer
from yolo2dpu.pipeline.deployment.remote_settings import boot_arguments, remote_of
from yolo2dpu.pipeline.deployment.ssh import deploy
from yolo2dpu.pipeline.engine.task import Job, Task
from yolo2dpu.pipeline.forcing import stop_unless_forced
from yolo2dpu.pipeline.settings import Settings
from yolo2dpu.pipeline.tasks.shared import check_board_settings, require_elf


def _check(settings: Settings) -> None:
    check_board_settings(settings, "deploy")
    boot_arguments(settings.boot)


def _run(job: Job) -> None:
    """Send package.tar.gz, and read nothing else: it may be all that this machine has."""
    settings, archive = job.settings, job.out / "package.tar.gz"
    manifest = read_manifest(archive)
    require_elf(manifest, job.out)
    checks = Checks.model_validate(manifest.get("checks", {}))
    if checks.forced:
        stop_unless_forced(settings, f"{archive} is known to be wrong: {', and '.join(checks.forced)}.")
    if checks.ap50 is None:
        say(checks.accuracy)
    remote = remote_of(settings.remote, manifest["kernel"])
    with tempfile.TemporaryDirectory() as scratch:
        sent = with_todays_installer(archive, manifest, Path(scratch))
        deploy(sent, settings.ssh, str(settings.host), remote, boot_arguments(settings.boot))
    say(f"On the board, go to {remote} and run `python3 run.py detect IMAGE`.")


TASK = Task(
    "deploy",
    "send the package to host= over ssh, run its self-test, and switch to it if it passes",
    _run,
    needs=lambda _: ["package"],
    check=_check,
    always=True,
)
