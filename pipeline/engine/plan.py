"""Which tasks a command runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from yolo2dpu.common.errors import UserError
from yolo2dpu.pipeline.engine.failures import plain_errors
from yolo2dpu.pipeline.engine.remembered import Request
from yolo2dpu.pipeline.engine.stamps import Stamps
from yolo2dpu.pipeline.engine.task import Task
from yolo2dpu.pipeline.settings import NOT_ABOUT_RESULTS, Settings, restored
from yolo2dpu.pipeline.tasks import TASKS


def plan(settings: Settings, goals: Sequence[str], tasks: Mapping[str, Task] = TASKS) -> list[Task]:
    """The tasks that `goals` need, in running order."""
    planned: dict[str, Task] = {}
    for task in (tasks[goal] for goal in goals):
        before = plan(settings, [*task.after, *task.needed_tasks(settings)], tasks)
        planned |= {earlier.name: earlier for earlier in before}
        planned[task.name] = task
    return list(planned.values())


def tasks_for(request: Request, goals: Collection[str], stamps: Stamps) -> Mapping[str, Task]:
    """The usual ones, except that `deploy` needs no other where its package is ready and could not be built again."""
    if set(goals) == {"deploy"} and _has_ready_package(request, stamps) and _lacks_inputs(request, stamps):
        return {**TASKS, "deploy": replace(TASKS["deploy"], needs=lambda _: ())}
    return TASKS


def _has_ready_package(request: Request, stamps: Stamps) -> bool:
    settings, stamp = request.settings, stamps.load("package")
    archive = settings.out / "package.tar.gz"
    asked = set(request.given) - set(NOT_ABOUT_RESULTS)
    if stamp.given is None:  # the archive alone was copied, or release 1.0 made it
        return archive.is_file() and not stamp.files and not asked - {"name"} and request.memory is None
    made_with = restored(stamp.given, settings.out)
    return (
        all(getattr(settings, name) == getattr(made_with, name) for name in asked)
        and stamps.follows_from_the_others("package")
        and stamps.checksum(archive) == stamp.files["package.tar.gz"]
    )


def _lacks_inputs(request: Request, stamps: Stamps) -> bool:
    if request.memory is None:
        return True
    settings = request.settings
    try:
        with plain_errors():
            for task in plan(settings, ["package"]):
                task.check(settings)
                stamps.sources(task, settings)
                is_sample = task.name == "dataset" and bool(stamps.load(task.name).files)
                if is_sample and not any(path.exists() for path in task.chosen(settings)):
                    return True  # they were downloaded to another machine
    except UserError:
        return True
    return False
