"""Reading files as people really save them, and writing ours so that they are whole or absent."""

import codecs
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

from yolo2dpu.common import limits
from yolo2dpu.common.console import warn
from yolo2dpu.common.errors import UserError

FORMAT_VERSION = 1


def require_file(path: Path) -> None:
    """Raise a `UserError` unless `path` is a file."""
    if path.is_dir():
        raise UserError(f"{path} is a folder, where a file is needed. Give the file's own path.")
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path; it is relative to the working folder.")


def first_bytes(path: Path, count: int = 512) -> bytes:
    """The first `count` bytes of a file, or all of a shorter one."""
    require_file(path)
    with path.open("rb") as file:
        return file.read(count)


def refuse_failed_download(path: Path) -> None:
    """Refuse what often arrives in place of a large binary file: nothing, a Git LFS pointer, or a web page."""
    start = first_bytes(path).removeprefix(codecs.BOM_UTF8)
    if not start:
        raise UserError(f"{path} is empty. Download or copy it again.")
    if start.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--")):
        raise UserError(f"{path} is an HTML page that a download saved. Download it again from a direct link.")


def open_text(path: Path) -> TextIO:
    """Open a text file that may be too large to hold. It may be UTF-16, or UTF-8 with or without a byte-order mark."""
    return path.open(encoding=json.detect_encoding(first_bytes(path)))


def read_text(path: Path, encoding: str | None = None, most: int = limits.TEXT_BYTES) -> str:
    """A file's text with plain line ends and spaces, whatever editor saved it. One over `most` bytes is refused."""
    require_file(path)
    limits.enforce(path.stat().st_size, most, f"{path}, size in bytes", "Is it the right file?")
    data = path.read_bytes()
    try:
        text = data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise UserError(f"{path} is a binary file, where text is needed. Is it the right file?")
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return text.replace("\ufeff", "").removesuffix("\x1a")  # a byte-order mark, and the end mark of DOS


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line's number and stripped text, without blank lines and comments. `#2 screw` is no comment."""
    text = read_text(path)
    limits.enforce(text.count("\n"), limits.LINES, f"{path}, lines", "Is it the right file?")
    for number, line in enumerate(text.split("\n"), start=1):
        stripped = line.strip()
        if stripped and not re.match(r"#(?!\d)", stripped):
            yield number, stripped


def read_names(path: Path) -> tuple[str, ...]:
    """Read class names, one a line. A `#` with a space on both sides starts a comment."""
    return tuple(text.split(" # ")[0].strip() for _, text in read_lines(path))


def read_xml(path: Path) -> ElementTree.Element:
    """The root element of an XML file. A file that declares entities or has too many tags is refused."""
    # Files declare UTF-8 or UTF-16 whichever of the two they are in, but mean any other encoding that they name.
    declared = re.match(rb"""\s*<\?xml[^>]*encoding=["']((?!utf)[\w-]+)""", first_bytes(path), re.IGNORECASE)
    encoding = declared[1].decode() if declared else None
    try:
        text = re.sub(r"^\s*<\?xml.*?\?>", "", read_text(path, encoding))
        limits.enforce(text.count("<"), limits.ITEMS, f"{path}, tags", "Split the file.")
        if "<!ENTITY" in text:  # they can expand without end, and no tool that we read declares any
            raise ElementTree.ParseError("it declares entities")
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, LookupError) as error:
        raise UserError(f"{path} is not well-formed XML ({error}). Export or copy it again.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file, or an empty one if the file holds something else.

    Every value stays text, so that a class named `no` or `007` keeps its name.
    """
    import yaml

    text = read_text(path, most=limits.SETTINGS_BYTES).replace("\t", "  ")
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else " ".join(str(error).split())[:160]
        raise UserError(f"{path} is not valid YAML ({cause}). Correct it.") from None
    return content if isinstance(content, dict) else {}


def sha256_of(path: Path) -> str:
    """The SHA-256 digest of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def set_aside(path: Path) -> None:
    """Rename a file of the user's that is in the way, by adding `.orig` until the name is free, and warn of it."""
    spare = path
    while os.path.lexists(spare):
        spare = spare.with_name(spare.name + ".orig")
    path.rename(spare)
    warn(f"{path} was not as yolo2dpu wrote it, and is kept as {spare.name}.")


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write one of our own JSON files, with the format's version as its first key. It is whole or absent."""
    with replacing(path) as partial, partial.open("w") as file:
        json.dump({"version": FORMAT_VERSION, **content}, file, indent=1, allow_nan=False)
        file.write("\n")


def read_json(path: Path, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    """Read one of our own JSON files, without its version. A version above `newest` is refused."""
    require_file(path)
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        newer = content.pop("version") > newest
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is damaged or is not a yolo2dpu file. Build it again.") from None
    if newer:
        raise UserError(f"{path} was written by a newer yolo2dpu. Upgrade this one to read it.")
    return content
