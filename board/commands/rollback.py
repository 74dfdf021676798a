"""`rollback`: go back to the package that was deployed before the current one."""

import os
from argparse import Namespace

from ..errors import BoardError
from ..package import Package
from .boot import paused, service_name
from .releases import PREVIOUS, carry_over, linked_release, switch


def rollback(package: Package, options: Namespace) -> None:
    """Swap the current package and the one before it, and bring the user's files along."""
    link = os.path.abspath(options.link) if options.link else _link_to(package.folder)
    current = linked_release(link)
    previous = linked_release(os.path.join(current, PREVIOUS)) if current else None
    if not current or not previous:
        raise BoardError("{} has no earlier package to go back to. Deploy the one that you want.".format(link))
    Package(previous).checked_elf()
    with paused(service_name(Package(current))):
        switch(link, previous)
        carry_over(current, previous)
    print("{} is the package before again. Another `rollback` undoes that.".format(link))


def _link_to(folder: str) -> str:
    """The link that `deploy` made to the package in `folder`. It lies beside the store that holds the package."""
    release = os.path.realpath(folder)
    store = os.path.dirname(release)
    place = os.path.dirname(store)
    links = [os.path.join(place, name) for name in sorted(os.listdir(place))]
    for link in links:
        if linked_release(link) == release:
            return link
    raise BoardError("{} is not a package that `deploy` installed, so there is none before it.".format(folder))
