"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and the fix."""


class KeepsFiles(UserError):
    """One whose task has written files that the user will want all the same, such as a log."""


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Name the file in the errors of code that only sees its content."""
    try:
        yield
    except UserError as error:
        if str(source) in str(error):
            raise
        raise UserError(f"{source}: {error}") from None
