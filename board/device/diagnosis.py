"""After a failed self-test: which form of instruction fails, by the probes, and which layer, by the debug kernel."""

import os
import shutil
import tempfile
from collections import Counter
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Set

import numpy as np

from .. import limits
from ..package import Package
from .debug_kernel import DEBUG_ELF, LAYERS, PROBES, PROBES_ELF, dumped, probe_input
from .elf import lend_parameters
from .supervisor import TestKernel

_MOST_PROBE_RUNS = 3  # so that two agree even if heat has spoilt one

_Json = Dict[str, Any]


class Diagnosis:
    """What the probes and the debug kernel show of a package's fault, found by running them on the DPU.

    sentences: for the user.
    details: for the report file.
    is_located: whether one form or one layer failed twice. A fault of heat or timing moves from run to run.
    blames_attention: whether that layer is attention, or that form is one which only attention uses.
    """

    def __init__(self, package: Package, sample: np.ndarray) -> None:
        self._package = package
        self._sample = sample
        self._is_dead = False
        self.sentences = []  # type: List[str]
        self.details = {"failing_forms": []}  # type: _Json
        self.is_located = False
        self.blames_attention = False
        if PROBES in package.files:
            self._search(PROBES, self._find_forms)
        if LAYERS not in package.files:
            self.sentences.append("This package has no debug kernel to find the layer with.")
        elif not self._is_dead:
            self._search(LAYERS, self._find_layer)

    def _search(self, name: str, find: Callable[[_Json], None]) -> None:
        """Call `find` with the record in a file of the package. If that fails, the rest of a report is still of use."""
        path = self._package.path(name)
        try:
            find(limits.read_json(path, limits.LAYERS_BYTES))
        except (ValueError, LookupError, TypeError) as error:
            fault = error if isinstance(error, limits.PastLimit) else "damaged"
            self.sentences.append("{} is {}, so it cannot help to find the fault.".format(path, fault))
        except OSError as error:
            self.sentences.append("The search for the fault stopped ({}).".format(error))

    def _find_forms(self, record: _Json) -> None:
        """Run the probes until none fails or two runs blame the same forms, and note what they show."""
        blamed_before = []  # type: List[List[str]]
        for _ in range(_MOST_PROBE_RUNS):
            run = _run_probes(self._package, record)
            self.details["probes"] = run.details
            if not run.forms:
                return
            if run.forms in blamed_before:
                break
            blamed_before.append(run.forms)
        else:
            self.sentences.append("Other probes fail in each run: check cooling and clock.")
            return
        self.details["failing_forms"] = run.forms
        if run.details["right"] == 0:
            self._is_dead = True
            self.sentences.append("The DPU fails on even a plain LOAD and SAVE.")
            return
        self.is_located = True
        start = "The failing form is " if len(run.forms) == 1 else "The failing forms are among these: "
        self.sentences.append(start + "; ".join(run.forms) + ".")

    def _find_layer(self, record: _Json) -> None:
        """Run the fast program's debug kernel, and note its first wrong layer.

        It runs a second time to see if the fault stays, unless the probes have shown that.
        """
        run = _run_layers(self._package, self._sample, record)
        wrong = run.get("first_wrong")
        repeatable = self.is_located or wrong == _run_layers(self._package, self._sample, record).get("first_wrong")
        self.details.update(compiler=record["compiler"], debug_run=run, repeatable=repeatable)
        if not wrong and run["failure"]:
            self.sentences.append("The debug kernel did not start.")
        elif not wrong:
            self.sentences.append("Run one at a time, every layer is as emulated.")
            self._suspect_overlap(record)
        elif self.is_located:
            self.sentences.append("The first wrong layer is {}.".format(wrong["layer"]))
        elif repeatable:
            self.is_located = True
            message = "The first wrong layer is {}, and is wrong in the same way twice."
            self.sentences.append(message.format(wrong["layer"]))
            self._suspect_forms_of(record["layers"][len(run["right"])])
        else:
            message = "The first wrong layer is {}, but a second run differs: check cooling and clock."
            self.sentences.append(message.format(wrong["layer"]))
        if self.is_located:
            self._suspect_attention(record["layers"], wrong["layer"] if wrong else None)

    def _suspect_attention(self, layers: List[_Json], first_wrong: Optional[str]) -> None:
        """Name attention if it is the first wrong layer, or if no other kind of layer has one of the failing forms."""
        attention = [layer for layer in layers if layer.get("is_attention")]
        others = [layer for layer in layers if not layer.get("is_attention")]
        failing_forms = (_forms_of(attention) - _forms_of(others)).intersection(self.details["failing_forms"])
        if failing_forms or any(layer["layer"] == first_wrong for layer in attention):
            self.blames_attention = True
            self.details["attention_fails"] = True
            self.sentences.append("The DPU fails at the model's attention.")

    def _suspect_overlap(self, record: _Json) -> None:
        """Note that the fast program's layers overlap, if they do. No probe or debug kernel can try that."""
        forms = record.get("forms_between_layers")
        if forms and not self.is_located:
            self.details["suspected_forms"] = forms
            self.sentences.append("In the fast program they overlap, as they do in no real program.")

    def _suspect_forms_of(self, layer: _Json) -> None:
        """Note the unseen forms of a wrong layer. One of them may fail there, although no probe does."""
        forms = layer.get("unseen_forms")  # releases before 1.2 did not record them
        if forms:
            self.details["suspected_forms"] = forms
            self.sentences.append("It uses these forms, which no real program shows: {}.".format("; ".join(forms)))


def _forms_of(layers: List[_Json]) -> Set[str]:
    """The names of the unseen forms of some layers in the debug kernel's record."""
    return {form for layer in layers for form in layer.get("unseen_forms", [])}


# The names of the forms that one run of the probes blames, and what the report file says of that run.
_ProbeRun = NamedTuple("_ProbeRun", [("forms", List[str]), ("details", _Json)])


def _run_probes(package: Package, record: _Json) -> _ProbeRun:
    """Run the probes once, and compare them with their record. If the run fails, only up to the first wrong one."""
    shapes = [tuple(shape) for shape in record["shapes"]]
    kernel = TestKernel(package.path(PROBES_ELF), record["ends"], shapes, is_debug=True)
    right = []  # type: List[Set[str]]
    wrong = []  # type: List[Set[str]]
    with dumped(package, kernel, probe_input(shapes[0])) as dumps:
        details = {"failure": dumps.failure}  # type: _Json
        for probe in record["layers"] if dumps.folder else []:
            fault = dumps.fault(probe)
            if not fault:
                right.append(set(probe["forms"]))
                continue
            wrong.append(set(probe["forms"]))
            details.setdefault("first_wrong", fault)
            if dumps.failure:  # the library dumps a node that hangs too, but none after it
                break
    return _ProbeRun(blamed_forms(right, wrong), dict(details, right=len(right), wrong=len(wrong)))


def blamed_forms(right: List[Set[str]], wrong: List[Set[str]]) -> List[str]:
    """The fewest forms that explain the wrong probes, given the forms of each right probe and of each wrong one.

    It is a greedy set cover by the forms that no right probe has. Forms that explain the same probes are all named.
    Where each form of a wrong probe is right elsewhere, they fail only together, and are all named too.
    """
    cleared = set().union(*right)  # type: Set[str]
    blamed = set()  # type: Set[str]
    while wrong:
        counts = Counter(form for forms in wrong for form in forms - cleared)
        most = max(counts.values(), default=0)
        chosen = {form for form, count in counts.items() if count == most} or wrong[0]
        blamed |= chosen
        wrong = [forms for forms in wrong if forms and not forms & chosen]
    return sorted(blamed)


def _run_layers(package: Package, sample: np.ndarray, record: _Json) -> _Json:
    """Run the debug kernel once on the input `sample`, and compare each layer with the record.

    The result has any `failure` of the library, the layers that are `right`, and the `first_wrong` one if there is one.
    """
    with tempfile.TemporaryDirectory(prefix="yolo2dpu-") as folder:
        elf = shutil.copyfile(package.path(DEBUG_ELF), os.path.join(folder, "debug.elf"))
        lend_parameters(package.checked_elf(package.fast), elf, package.kernel)
        kernel = TestKernel(elf, record["ends"], [tensor.shape for tensor in package.tensors], is_debug=True)
        with dumped(package, kernel, sample) as dumps:
            run = {"failure": dumps.failure, "right": []}  # type: _Json
            for layer in record["layers"] if dumps.folder else []:
                fault = dumps.fault(layer)
                if fault:
                    return dict(run, first_wrong=fault)
                run["right"].append(layer["layer"])
    return run
