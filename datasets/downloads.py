"""Downloads into a cache: several addresses, retries, checksums, progress."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests

from yolo2dpu.common.console import Meter, say
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import replacing, sha256_of

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30

pooch.get_logger().setLevel(logging.WARNING)


def cache_folder() -> Path:
    """Where downloads and unpacked sets are kept: YOLO2DPU_CACHE, or else the system's place for caches."""
    return Path(os.environ.get("YOLO2DPU_CACHE") or pooch.os_cache("yolo2dpu"))


def fetch(
    name: str,
    urls: Sequence[str],
    sha256: str | None = None,
    is_valid: Callable[[Path], bool] = lambda _: True,
    show_progress: bool = True,
    notice: str = "",
) -> Path:
    """The cached file `name`, downloaded from one of `urls` first if it is missing or damaged.

    A file is damaged if it has another checksum than `sha256`, or fails the test `is_valid`. It is kept until a good
    download replaces it, since the user may have put it there. Any `notice` is printed before a download.
    With YOLO2DPU_MIRROR set, every address keeps its path and takes that server in place of its own.
    """
    path = cache_folder() / name
    if path.is_file() and is_valid(path) and (sha256 is None or sha256_of(path) == sha256):
        return path
    if notice:
        say(notice)
    if mirror := os.environ.get("YOLO2DPU_MIRROR"):
        urls = [mirror.rstrip("/") + urlsplit(url).path for url in urls]
    failures = {}
    with replacing(path) as partial:
        for attempt in range(_ATTEMPTS):
            time.sleep(attempt / 2)
            for url in urls:
                failure = _download(url, partial, path.name, sha256, show_progress)
                if failure is None and is_valid(partial):
                    return path
                failures[url] = failure or "not the expected kind of file"
        tried = "; ".join(f"{url}: {reason}" for url, reason in failures.items())
        message = f"{path.name} could not be downloaded ({tried}). Try again, or put a copy at {path}."
        if path.is_file():
            message += " The file that is there now is damaged, or is not the published one."
        raise UserError(message)


def _download(url: str, path: Path, shown_name: str, sha256: str | None, show_progress: bool) -> str | None:
    """Try once to replace `path` by a download. Returns why that failed, or None if it did not."""
    path.unlink(missing_ok=True)
    try:
        with Meter(f"downloading {shown_name}") as meter:
            progressbar = meter if show_progress else False
            downloader = pooch.HTTPDownloader(progressbar=progressbar, chunk_size=1 << 16, timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader)
    except requests.HTTPError as error:
        return f"HTTP {error.response.status_code}"
    except requests.RequestException as error:
        return type(error).__name__
    except ValueError:
        return "wrong checksum"
    return None
