"""Failures that are not ours, as one plain message each."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from yolo2dpu.common._errors import UserError


@contextmanager
def plain_errors() -> Iterator[None]:
    """What the system refuses, and what the board's own checks refuse, is also the user's to put right."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UserError(f"the disk is full ({error}). Free some space and run the command again.") from None
        raise UserError(f"{error}. Check the path, its permissions and the free space.") from None
    except MemoryError:
        raise UserError("there is not enough memory. Lower batch= or size=.") from None
    except Exception as error:
        from yolo2dpu.board import BoardError

        if isinstance(error, BoardError):
            raise UserError(str(error)) from None
        raise
