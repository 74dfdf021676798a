"""doit's database, answered from the stamps. Every doit in this environment imports it, so it imports little."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolo2dpu.pipeline.engine.session import Session


class StampBackend:
    """A database backend for doit that stores nothing itself. Its methods are those that doit calls."""

    desc = "the stamps in yolo2dpu's output folder"

    def __init__(self, session: "Session", **_: object) -> None:
        self._session = session
        self._stamps = session.workspace.stamps
        self.name = str(self._stamps.folder)

    def get(self, task: str, key: str) -> list[str | None] | None:
        """The checksums of all that a task read, whichever file `key` names. None if it has no current stamp.

        doit's own keys end in a colon, and have no value here.
        """
        return None if key.endswith(":") else self._stamps.checksums_read(task)

    def set(self, task: str, key: str, value: Any) -> None:
        """Drop what doit would store, since the stamps have it. `doit ignore` is refused."""
        if key == "ignore:":
            from doit.exceptions import InvalidCommand

            raise InvalidCommand("a task cannot be ignored, since its stale files would pass as current.")

    def in_(self, task: str) -> bool:
        """Whether a task has run to its end, and has not been forgotten since."""
        return self._stamps.load(task).sources is not None

    def remove(self, task: str) -> None:
        """Forget a task, for `doit forget`. A run calls this too, for a failed task, whose files stay whole."""
        if not self._session.goals:
            self._session.workspace.forget(task)

    def remove_all(self) -> None:
        """Forget every task, so that each runs again."""
        for task in self._session.tasks:
            self.remove(task)

    def dump(self) -> None:
        """End the session. doit calls this as it closes its database."""
        self._session.end()
