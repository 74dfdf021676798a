"""Writing into --output_dir, where the vendor's own decent_q may have left files of the same names."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolo2dpu.common.files import read_json, set_aside, sha256_of, write_json

_RECORD = ".decent_q.json"


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files then move into `folder`. Any there that we did not write are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    written = read_json(folder / _RECORD).get("files", {}) if (folder / _RECORD).exists() else {}
    with tempfile.TemporaryDirectory(prefix=".decent_q.", dir=folder) as staging:
        yield Path(staging)
        for path in sorted(filter(Path.is_file, Path(staging).rglob("*"))):
            name, checksum = str(path.relative_to(staging)), sha256_of(path)
            target = folder / name
            is_ours = target.is_file() and sha256_of(target) in (written.get(name), checksum)
            if os.path.lexists(target) and not is_ours:
                set_aside(target)
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
            written[name] = checksum
    write_json(folder / _RECORD, {"files": written})
