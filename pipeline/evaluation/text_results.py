"""The tutorial's results: a folder with a text file for each picture, and a line for each box.

A line has the class's number, the score, and the box's left, top, width and height in pixels. Every run lists the
files, to see whether they have changed, so nothing heavy is imported here.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from yolo2dpu.board.sources.listing import find_files
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines, read_names, require_file
from yolo2dpu.datasets.labels.base import number
from yolo2dpu.datasets.labels.names import is_names_file

_LINE = "`class score left top width height`, in pixels"


def require_results(path: Path) -> None:
    """Refuse a detections= that is neither a file nor a folder of text results."""
    if not path.is_dir():
        require_file(path)
    elif not result_files(path):
        raise UserError(f"{path} has no .txt files of results. Give their folder, or one file of JSON results.")


def results_file(path: Path | None) -> Path | None:
    """For a stamp, the one file of results. It is None for a folder, which `folder_inputs` covers."""
    return None if path and path.is_dir() else path


def folder_inputs(path: Path | None) -> list[Path | str]:
    """For a stamp, the names and the files of a folder of results. It is empty for one file of results."""
    if path is None or not path.is_dir():
        return []
    names = find_files(str(path), (".txt", ".names"))
    return [*names, *(path / name for name in names)]


def result_files(folder: Path) -> list[str]:
    """The paths, relative to `folder`, of its files of results. Each is named after a picture."""
    return [name for name in find_files(str(folder), (".txt",)) if not is_names_file(Path(name))]


def text_results(folder: Path, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Each box of a folder in the form of a COCO result, with its text file's name and its class's name.

    The numbers are those of a classes.txt or a .names file in the folder, or else of `classes`.
    """
    names_file = next((path for pattern in ("*classes.txt", "*.names") for path in sorted(folder.glob(pattern))), None)
    names = read_names(names_file) if names_file else classes
    for name in result_files(folder):
        for line, text in read_lines(folder / name):
            place = f"{folder / name}, line {line}"
            index, score, box = _parse_line(place, text)
            if index >= len(names):
                raise UserError(
                    f"{place}: class {index} is not among the {len(names)} names, from 0, of "
                    f"{names_file or 'the model, or else the labels'}. Put the board's names in {folder}/classes.txt."
                )
            yield {"file_name": name, "category_name": names[index], "score": score, "bbox": box}


def _parse_line(place: str, text: str) -> tuple[int, float, list[float]]:
    """A line's class number, score and box."""
    malformed = UserError(f"{place}: {text[:60]!r} is not {_LINE}. Correct it.")
    try:
        index, score, left, top, width, height = map(number, text.split())
    except ValueError:
        raise malformed from None
    if not index.is_integer() or index < 0 or not 0 <= score <= 1 or min(width, height) < 0:
        raise malformed
    box = [left, top, width, height]
    if all(0 < value < 1 for value in box):  # as YOLO's own `class x y width height score` would be
        raise UserError(f"{place} is in fractions of the picture, and a result must be {_LINE}. Convert the files.")
    return int(index), score, box
