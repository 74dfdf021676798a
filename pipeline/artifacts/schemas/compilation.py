"""The file of `compile`, and the checks that `package` records."""

from typing import Literal

from yolo2dpu.pipeline.artifacts.schemas.base import Part, Stored
from yolo2dpu.pipeline.artifacts.schemas.inspection import CpuWork


class UnseenForm(Part):
    """Values of one quantity that a compiled program uses, and that no known real program for a B1152 does."""

    quantity: str
    values: list[str]
    seen_on_larger_dpus: bool
    nodes: list[str]

    @property
    def names(self) -> list[str]:
        """The name of each value's form, as `dpu.envelope.Form` spells it: "DPTWISE kernel 1x1"."""
        return [f"{self.quantity} {value}" for value in self.values]


class CautiousProgram(Part):
    """A second ELF that gives the same integers as the fast one, with fewer unseen forms or none."""

    file: str  # its name, in the folder of compile.json
    sha256: str
    cycles: int
    avoided_forms: list[UnseenForm]  # that the fast ELF uses and this one does not, with the fast one's nodes
    unseen_forms: list[UnseenForm]  # that this one could not avoid


class NodeTime(Part):
    """The DPU's estimated cycles for one node."""

    name: str
    cycles: int


class Compilation(Stored):
    """What `compile` made, by which compiler, and any doubt about it."""

    FILE = "compile/compile.json"
    dpu: str
    cycles: int
    wrote_elf: bool
    compiler: Literal["builtin", "dnnc", "elf", "compile.sh"] | None = None
    sha256: str | None = None
    fault: str | None = None
    is_wrong: bool = False  # the fault is certain, and force= let it pass
    unseen_forms: list[UnseenForm] = []
    nodes: list[NodeTime] = []
    cautious: CautiousProgram | None = None  # none if it would avoid no unseen form
    cpu_work: CpuWork | None = None  # absent from the files of earlier releases
    no_hand_off: str | None = None  # why the files for dnnc are left out, if they are
    has_attention: bool = False  # whose products no cautious program avoids


class Checks(Part):
    """What `package` found out about a model. It is part of the manifest, and so holds no path."""

    ap50: float | None = None  # none where there were no labels
    pictures: int = 0
    forced: list[str] = []  # what is known to be wrong

    @property
    def accuracy(self) -> str:
        """A sentence on the accuracy that was measured, or on why none was."""
        if self.ap50 is None:
            return "Its accuracy was never measured by `package`, which found no labels for it beside the pictures."
        return f"As a check, it scores an AP50 of {100 * self.ap50:.1f} before rounding, on {self.pictures} pictures."
