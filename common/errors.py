"""The exceptions that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something the user can put right. The message names the file, the cause and the fix."""


class KeepsFiles(UserError):
    """An error after which the failed task's files are kept, since the user will want them, as with a log."""


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put `source` before the message of any `UserError` from the block, unless the message names it already.

    It names the file in the errors of code that sees only the file's content.
    """
    try:
        yield
    except UserError as error:
        if str(source) in str(error):
            raise
        raise UserError(f"{source}: {error}") from None
