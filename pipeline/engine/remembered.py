"""The settings that an output folder remembers, and how a command's own change them."""

import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_json
from yolo2dpu.pipeline.artifacts.schemas.base import Stored
from yolo2dpu.pipeline.engine.held import ENDING, Held, held_for_data
from yolo2dpu.pipeline.engine.places import with_paths_from_here
from yolo2dpu.pipeline.engine.stamps import STATE, Stamps, digest_of
from yolo2dpu.pipeline.settings import Settings, given_values, restored, validated

_NEVER_REMEMBERED = "out", "force", "boot", "scheduler"
_BOARD = "host", "ssh", "remote"  # they outlast a change of model
_PACKED = "app", "webhook"
# A folder from someone else must not name what is run here, or where it connects.
_ONLY_FOR_OWNER = *_BOARD, *_PACKED, "dnnc"
_NEVER_HELD = *_NEVER_REMEMBERED, *_ONLY_FOR_OWNER, "compiler"  # a held compiler= would contradict a later elf=
# Giving the first drops the remembered values of the others.
_DISPLACES = {
    "epochs": ("minutes",),
    "minutes": ("epochs",),
    "elf": ("compiler", "dnnc"),
    "compiler": ("elf",),
    "dnnc": ("elf", "compiler"),
    "models": ("model",),
    "val": ("detections",),
}
# The tasks of release 1.1 that recorded their settings, the last in the flow first.
_FURTHEST_FIRST = (
    "package",
    "compile",
    "quantize",
    "finetune",
    "calibrate",
    "prune",
    "freeze",
    "train",
    "data",
    "dataset",
)
_VALIDATION = "val", "val_count", "labels", "rename"


class Memory(Stored):
    """The settings that an output folder was last built with."""

    FILE = f"{STATE}/settings.json"
    settings: dict[str, Any]  # an empty model means that the demo was asked for by name
    working_folder: str  # which the paths among them are relative to
    working_folder_from_out: str  # the same, in case both were moved
    owner: str  # a digest of the user and the machine
    overriding: tuple[str, ...] = ()  # the settings that were given in place of those that `fit` chose


@dataclass(frozen=True)
class Request:
    """The settings of one command, and where they came from."""

    settings: Settings  # all that the command runs with
    own: Settings  # the user's alone, without those that the folder holds for its data=
    given: Mapping[str, Any]  # by the command and the settings file, empty values included
    inherited: Mapping[str, Any]  # from the folder
    memory: Memory | None
    held: Held

    @property
    def asks_for_demo(self) -> bool:
        """Whether an empty model= asks for the demo, in this command or in one that the folder remembers."""
        return self.settings.model is None and "model" in {**self.inherited, **self.given}

    @property
    def withheld(self) -> list[str]:
        """The names of the settings that someone else's folder packed, and that this command goes on without."""
        remembered = self.memory.settings if self.memory and self.memory.owner != _owner() and self.inherited else {}
        return [name for name in _PACKED if name in remembered and name not in {**self.inherited, **self.given}]

    def remember(self) -> None:
        """Store these settings in the output folder, for later commands to go on with."""
        values = self.own.as_plain(without=_NEVER_REMEMBERED)
        for name in self.held.overriding:  # a default that overrides must be remembered too
            default = Settings.model_fields[name].default
            values.setdefault(name, "" if default in (None, ()) else default)
        if self.asks_for_demo:
            values["model"] = ""
        out = self.settings.out
        Memory(
            settings=values,
            working_folder=str(Path.cwd()),
            working_folder_from_out=os.path.relpath(Path.cwd(), out.resolve()),
            owner=_owner(),
            overriding=self.held.overriding,
        ).write(out)

    def put_memory_back(self) -> None:
        """Undo `remember`: the folder gets back the settings that it had before this command."""
        if self.memory:
            self.memory.write(self.settings.out)
        else:
            (self.settings.out / Memory.FILE).unlink(missing_ok=True)


def request_for(overrides: Mapping[str, Any], is_for_fit: bool = False) -> Request:
    """Gather a command's settings from its name=value pairs, the settings file and the output folder.

    A run that has neither model= nor data= goes on with the folder's settings, changed by what it is given.
    With `is_for_fit` the command searches, and so must not be bound by what an earlier search chose.
    """
    given = given_values(overrides)
    out = validated(given, overrides).out
    memory = _recall(out)
    inherited = _inherited(memory, given, out) if memory else {}
    still_overriding = [name for name in memory.overriding if name in inherited] if memory else []
    if is_for_fit:
        inherited = {
            name: value for name, value in inherited.items() if name not in ENDING or name not in still_overriding
        }
    values = {**inherited, **given}
    own = validated(values, overrides)
    held = Held(values)
    if not is_for_fit:
        held = held_for_data(own, values, overrides, still_overriding, _NEVER_HELD)
    return Request(validated(held.values, overrides), own, given, inherited, memory, held)


def _recall(out: Path) -> Memory | None:
    """Read the settings that a folder remembers, if it has any. A damaged record is refused."""
    path = out / Memory.FILE
    if not path.is_file():
        return _from_stamps(out)
    damaged = UserError(f"{path} is damaged. Delete it, and give this folder's settings again.")
    try:
        read_json(path, newest=sys.maxsize)
    except UserError:
        raise damaged from None
    content = read_json(path, Memory.NEWEST)  # which can now fail only for a newer release's file, and says so
    try:
        memory = Memory.model_validate(content)
        restored(memory.settings, out)
    except ValidationError:
        raise damaged from None
    return memory


def _from_stamps(out: Path) -> Memory | None:
    """Recover the settings of a folder of release 1.1, which kept those of each task's last run.

    The furthest task that is still current has them all, but for those of validation.
    """
    stamps = Stamps(out)
    given = next((stamps.load(name).given for name in _FURTHEST_FIRST if stamps.follows_from_earlier_tasks(name)), None)
    if given is None:
        return None
    validated_with = stamps.load("validation").given or {}
    if all(validated_with.get(name) == given.get(name) for name in ("model", "data")):
        given = {name: validated_with[name] for name in _VALIDATION if name in validated_with} | given
    return Memory(settings=given, working_folder=str(Path.cwd()), working_folder_from_out="..", owner="")


def _inherited(memory: Memory, given: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Those of a folder's remembered settings that a command with the `given` ones goes on with."""
    starts_afresh = "model" in given or "data" in given
    names = set(_BOARD) if starts_afresh else set(Settings.model_fields) - set(_NEVER_REMEMBERED)
    if memory.owner != _owner():
        names -= set(_ONLY_FOR_OWNER)
    changed = [name for name, value in given.items() if value and str(value) != str(memory.settings.get(name))]
    for name in changed:
        names -= set(_DISPLACES.get(name, ()))
    if "val" in changed and "data" not in memory.settings:  # with data=, the labels are the training set's
        names.discard("labels")
    kept = {name: value for name, value in memory.settings.items() if name in names and name not in given}
    return with_paths_from_here(kept, memory, out)


def _owner() -> str:
    """A digest of the user and the machine, by which a folder from someone else is told."""
    return digest_of([os.getuid(), platform.node()])
