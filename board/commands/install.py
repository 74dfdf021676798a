"""`install`: test a freshly unpacked package, make it the current one in a single step, and start it at boot."""

import os
import shlex
from argparse import Namespace

from ..device.selftest import selftest
from ..errors import BoardError
from ..package import MANIFEST, Package
from ..sinks.live_access import live_view_url
from .boot import paused, service_name, set_boot
from .releases import carry_over, linked_release, retire_before, switch


def install(package: Package, options: Namespace) -> None:
    package.verify()
    package.checked_elf()
    link = os.path.abspath(options.link)
    if os.path.lexists(link) and not (os.path.islink(link) and os.path.isfile(os.path.join(link, MANIFEST))):
        raise BoardError(
            "{} exists, and `deploy` did not make it. Move it away, or choose another remote=.".format(link)
        )
    for name in list(package.files) + [MANIFEST]:  # on the card before anything points at them
        with open(package.path(name), "rb") as file:
            os.fsync(file.fileno())
    with paused(service_name(package)):
        selftest(package, options)
        if options.boot is not None:
            set_boot(service_name(package), link, shlex.split(options.boot))
        old = linked_release(link)
        new = _moved_into_the_store(package.folder)
        try:
            switch(link, new)
        except OSError:
            os.rename(new, package.folder)  # where `deploy` clears it away
            raise
        if old and old != new:
            carry_over(old, new)
            retire_before(old, new)
    print("Installed at " + link)
    address = options.boot and options.parser.parse_args(shlex.split(options.boot)).serve
    if address:
        print("Its live view will be at " + live_view_url(address))


def _moved_into_the_store(folder: str) -> str:
    """Move a package out of the folder that `deploy` unpacked it in, which is removed afterwards."""
    incoming = os.path.dirname(os.path.realpath(folder))
    if not os.path.basename(incoming).startswith("incoming."):
        return os.path.realpath(folder)
    release = os.path.join(os.path.dirname(incoming), "release." + incoming.rpartition(".")[2])
    os.rename(folder, release)
    return release
