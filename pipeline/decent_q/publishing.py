"""Writing into --output_dir, where the vendor's own decent_q may have left files of the same names."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolo2dpu.common.files import read_json, set_aside, sha256_of, write_json

_RECORD = ".decent_q.json"  # the SHA-256 of each file that we wrote


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block succeeds.

    A file in their way that we did not write is kept, with .orig after its name.
    """
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / _RECORD
    written = read_json(record).get("files", {}) if record.exists() else {}
    with tempfile.TemporaryDirectory(prefix=".decent_q.", dir=folder) as staging:
        yield Path(staging)
        for path in sorted(filter(Path.is_file, Path(staging).rglob("*"))):
            name = str(path.relative_to(staging))
            checksum = sha256_of(path)
            target = folder / name
            is_ours = target.is_file() and sha256_of(target) in (written.get(name), checksum)
            if os.path.lexists(target) and not is_ours:
                set_aside(target)
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
            written[name] = checksum
    write_json(record, {"files": written})
