"""Downloads into a cache: several addresses, retries, checksums, progress."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests

from yolo2dpu.common.console import Meter
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import sha256_of

_ATTEMPTS = 3

pooch.get_logger().setLevel(logging.WARNING)


def cache_folder() -> Path:
    return Path(os.environ.get("YOLO2DPU_CACHE") or pooch.os_cache("yolo2dpu"))


def fetch(
    name: str,
    urls: Sequence[str],
    sha256: str | None = None,
    is_sound: Callable[[Path], bool] = lambda _: True,
    show_progress: bool = True,
) -> Path:
    """The cached file `name`, downloaded first if it is missing or damaged.

    With YOLO2DPU_MIRROR set, every address keeps its path and takes that server in place of its own.
    """
    path = cache_folder() / name
    if path.is_file() and is_sound(path) and sha256 in (None, sha256 and sha256_of(path)):
        return path
    if mirror := os.environ.get("YOLO2DPU_MIRROR"):
        urls = [mirror.rstrip("/") + urlsplit(url).path for url in urls]
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = {}
    for attempt in range(_ATTEMPTS):
        time.sleep(attempt / 2)
        for url in urls:
            path.unlink(missing_ok=True)
            try:
                with Meter(f"downloading {path.name}") as progress:
                    downloader = pooch.HTTPDownloader(
                        progressbar=show_progress and progress, chunk_size=1 << 16, timeout=30
                    )
                    pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader)
            except requests.HTTPError as error:
                failures[url] = f"HTTP {error.response.status_code}"
            except requests.RequestException as error:
                failures[url] = type(error).__name__
            except ValueError:
                failures[url] = "wrong checksum"
            else:
                if is_sound(path):
                    return path
                failures[url] = "not the expected kind of file"
    path.unlink(missing_ok=True)
    tried = "; ".join(f"{url}: {reason}" for url, reason in failures.items())
    raise UserError(f"{path.name} could not be downloaded ({tried}). Try again, or put a copy at {path}.")
