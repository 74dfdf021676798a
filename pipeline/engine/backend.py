"""doit's database, answered from the stamps. Every doit in this environment imports it, so it imports little."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolo2dpu.pipeline.engine.session import Session


class StampBackend:
    desc = "the stamps in yolo2dpu's output folder"

    def __init__(self, session: "Session", **_: object) -> None:
        self._session, self._workspace = session, session.workspace
        self.name = str(session.workspace.stamps.folder)

    def get(self, task: str, key: str) -> list[str | None] | None:
        """For any file, the checksums of all that the task read. doit's own keys end in a colon, and have no value."""
        stamps = self._workspace.stamps
        if key.endswith(":") or (sources := stamps.load(task).sources) is None:
            return None
        needed = (stamps.load(need.partition(":")[0]).files.values() for need in sources.needs)
        return [*sources.reads.values(), *(checksum for checksums in needed for checksum in checksums)]

    def set(self, task: str, key: str, value: Any) -> None:
        if key == "ignore:":
            from doit.exceptions import InvalidCommand

            raise InvalidCommand("a task cannot be ignored, since its stale files would pass as current.")

    def in_(self, task: str) -> bool:
        return self._workspace.stamps.load(task).sources is not None

    def remove(self, task: str) -> None:
        if not self._session.goals:  # doit also forgets a task that has failed, whose earlier files are still whole
            self._workspace.forget(task)

    def remove_all(self) -> None:
        from yolo2dpu.pipeline.tasks import TASKS

        for task in TASKS:
            self.remove(task)

    def dump(self) -> None:
        self._session.end()
