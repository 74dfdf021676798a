"""Failures that are not ours, as one plain message each."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.spelling import setting

# ONNX Runtime, TensorFlow and OpenCV do not raise MemoryError.
_OUT_OF_MEMORY = re.compile(r"std::bad_alloc|Failed to allocate|^ResourceExhaustedError:|Insufficient memory")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise a `UserError` for what the user can put right: a full disk or memory, a bad path, a `BoardError`."""
    try:
        yield
    except UserError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UserError(f"the disk is full ({error}). Free some space and run the command again.") from None
        raise UserError(f"{error}. Check the path, its permissions and the free space.") from None
    except Exception as error:
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"):
            raise UserError(
                f"out of memory. Use a smaller {setting('size')}, or a smaller {setting('batch')}."
            ) from None
        from yolo2dpu.board import BoardError

        if isinstance(error, BoardError):
            raise UserError(str(error)) from None
        raise
