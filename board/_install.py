"""`install`: make a freshly unpacked package the current one in a single step, and start it at boot."""

import os
import shlex
import shutil
import sys
from argparse import Namespace
from contextlib import suppress

from ._boot import paused, set_boot
from ._errors import BoardError
from ._package import MANIFEST, Package, sha256_of
from ._system import relink


def install(package: Package, options: Namespace) -> None:
    package.verify()
    package.checked_elf()
    link = os.path.abspath(options.link)
    if os.path.lexists(link) and not (os.path.islink(link) and os.path.isfile(os.path.join(link, MANIFEST))):
        raise BoardError(
            "{} exists, and `deploy` did not make it. Move it away, or choose another remote=.".format(link)
        )
    previous = os.path.realpath(link) if os.path.islink(link) else None
    for name in list(package.files) + [MANIFEST]:  # on the card before anything points at them
        with open(package.path(name), "rb") as file:
            os.fsync(file.fileno())
    service = "yolo2dpu-" + package.kernel
    with paused(service):
        relink(package.folder, link)
        if previous and os.path.dirname(previous) == os.path.dirname(package.folder) and previous != package.folder:
            with suppress(BoardError):  # an unreadable manifest cannot say which files are ours, so all stay
                _retire(Package(previous), package)
        print("Installed at " + link)
        if options.boot is not None:
            set_boot(service, link, shlex.split(options.boot))


def _retire(old: Package, new: Package) -> None:
    """Delete the old package's own files. Whatever the user changed or kept among them moves to the new one."""
    for parent, folders, files in os.walk(old.folder, topdown=False):
        for name in files + [name for name in folders if os.path.islink(os.path.join(parent, name))]:
            relative = os.path.relpath(os.path.join(parent, name), old.folder)
            path = old.path(relative)
            is_ours = relative in old.files and not os.path.islink(path) and sha256_of(path) == old.files[relative]
            if is_ours or relative == MANIFEST or os.path.basename(parent) == "__pycache__":
                os.remove(path)
                continue
            spare = relative
            while os.path.lexists(new.path(spare)):
                spare += ".orig"
            os.makedirs(os.path.dirname(new.path(spare)), exist_ok=True)
            shutil.move(path, new.path(spare))
            if spare != relative:
                print("warning: your {} is kept as {}.".format(relative, spare), file=sys.stderr)
        with suppress(OSError):
            os.rmdir(parent)
