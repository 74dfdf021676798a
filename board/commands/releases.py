"""The packages that `deploy` keeps on a board: the current one, behind a link, and the one before it.

Each package has a link to its predecessor inside it, so that one rename switches both.
"""

import filecmp
import os
import shutil
import sys
from contextlib import suppress
from typing import Iterator, List, Optional

from ..device.system import relink
from ..errors import BoardError
from ..package import MANIFEST, Package, sha256_of

PREVIOUS = ".previous"


def linked_release(link: str) -> Optional[str]:
    return os.path.realpath(link) if os.path.islink(link) and os.path.isdir(link) else None


def switch(link: str, new: str) -> None:
    old = linked_release(link)
    if old and old != new:
        relink(old, os.path.join(new, PREVIOUS))
    os.sync()  # so that a power cut cannot leave the link on the card without its target
    relink(new, link)
    os.sync()


def carry_over(old: str, new: str) -> None:
    """Move the files that the user kept in the old package to the new one, and copy those that they changed."""
    package = _own_release(old, new)
    if package is None:
        return
    for name in list(_users_files(package)):
        source, spare = package.path(name), name
        while os.path.lexists(os.path.join(new, spare)) and not _are_equal(source, os.path.join(new, spare)):
            spare += ".orig"
        target = os.path.join(new, spare)
        if os.path.lexists(target):
            continue
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if name in package.files:
            shutil.copy2(source, target, follow_symlinks=False)
        else:
            shutil.move(source, target)
        if spare != name:
            print("warning: your {} is kept as {}.".format(name, spare), file=sys.stderr)


def retire_before(previous: str, current: str) -> None:
    """Delete the packages from before the previous one, once the user's files in them are in the current one."""
    older = []  # type: List[str]
    release = linked_release(os.path.join(previous, PREVIOUS))
    while release and release not in older + [previous, current] and _own_release(release, current):
        older.append(release)
        release = linked_release(os.path.join(release, PREVIOUS))
    for release in reversed(older):  # from the far end, so that the rest is still found after a cut
        carry_over(release, current)
        shutil.rmtree(release, ignore_errors=True)


def _own_release(folder: str, beside: str) -> Optional[Package]:
    """The package, if it is in the same store and its manifest says which files are ours."""
    if os.path.dirname(folder) == os.path.dirname(beside) and os.path.basename(folder).startswith("release."):
        with suppress(BoardError):
            return Package(folder)
    return None


def _users_files(package: Package) -> Iterator[str]:
    for parent, folders, files in os.walk(package.folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in files + [name for name in folders if os.path.islink(os.path.join(parent, name))]:
            path = os.path.join(parent, name)
            relative = os.path.relpath(path, package.folder)
            is_ours = relative in package.files and not os.path.islink(path)
            if relative not in (MANIFEST, PREVIOUS) and not (is_ours and sha256_of(path) == package.files[relative]):
                yield relative


def _are_equal(first: str, second: str) -> bool:
    return os.path.isfile(first) and os.path.isfile(second) and filecmp.cmp(first, second, shallow=False)
