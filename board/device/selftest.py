"""The self-test, which also chooses the program that a package uses: the fast one if it passes, or else the cautious.

Timeouts from heat are common, and must not cost a board its fast program. But each hang takes 5 s, so a program is
tried only a few times. A fault that the diagnosis finds twice in one place is no accident, and gets the fewest.
"""

import sys
from typing import Any, Dict, List, Optional

import numpy as np

from ..errors import BoardError
from ..native.checking import library_if_any, library_status
from ..package import Package
from ..rates import estimate_stages, usual_format, workload_of
from .bug_report import write_report
from .diagnosis import Diagnosis
from .supervisor import design_ready
from .system import emulator
from .time_limit import describe_limit, is_past_limit
from .trial import Trial, read_samples

_FIRST_ATTEMPTS = 2  # of each program
# Further runs after the diagnosis, by whether it has located a fault.
_RUNS_IF_LOCATED = 1
_RUNS_IF_NOT_LOCATED = 3
_WITHOUT_ATTENTION = "Attention has no cautious form, so use a model without it, such as model=yolov8n."


def run_selftest(package: Package, bitstream: Optional[str], report_path: str) -> None:
    """Put the first program in use whose outputs equal the simulator's to the bit, or raise BoardError if none's do.

    If the fast program fails, a bug report is written, whether or not the cautious one passes.
    """
    package.verify()
    samples = read_samples(package)
    print(library_status(package), flush=True)
    fast = Trial(package, package.fast, samples)
    with design_ready(package, bitstream):
        fast.run(_FIRST_ATTEMPTS)
        if not fast.has_passed:
            cautious = _try_cautious(package, samples)
            print("Looking for the failing form and the first wrong layer.", flush=True)
            diagnosis = Diagnosis(package, samples[0])
            _rule_out_chance(fast, cautious, diagnosis.is_located)
    if fast.has_passed:
        _accept_fast(package, fast.hangs)
        return

    trials = [fast, cautious] if cautious else [fast]
    findings = dict(diagnosis.details, **_outcomes(trials))
    verdict = diagnosis.sentences + [write_report(package, findings, report_path)]
    if not (cautious and cautious.has_passed):
        advice = [_WITHOUT_ATTENTION] if diagnosis.blames_attention else []
        raise BoardError(" ".join(_problems(fast, cautious, diagnosis.is_located) + verdict + advice))
    package.use(cautious.program)
    _print_passed(" with the cautious program")
    fault = "is wrong" if fast.is_wrong else "hangs"
    message = "warning: the fast program {} on this board, so the cautious one is in use from now on. {}"
    print(message.format(fault, " ".join([compare_rates(package)] + verdict)), file=sys.stderr)


def compare_rates(package: Package) -> str:
    """Two sentences with the whole board's estimated rate for a package's cautious program, and for its fast one."""
    assert package.cautious
    workload = workload_of(package.model)
    is_native = library_if_any(package.model.preprocessor, package.tensors[0].position) is not None
    rates = []
    for program in package.cautious, package.fast:
        stages = estimate_stages(workload, program.dpu_ms or 0, is_native=is_native)
        rates.append("an estimated {:.1f} frames a second (limited by {})".format(stages.fps, stages.limit))
    message = "It gives {}, in place of {}. Both are for {} frames of {}x{}."
    return message.format(rates[0], rates[1], usual_format(workload.usual_frame), *workload.usual_frame)


def _try_cautious(package: Package, samples: List[np.ndarray]) -> Optional[Trial]:
    """Try the package's cautious program, if it has one. A fault of setup, such as too little memory, fails it."""
    if not package.cautious:
        return None
    print("The fast program failed. Trying the cautious one.", flush=True)
    trial = Trial(package, package.cautious, samples)
    try:
        trial.run(_FIRST_ATTEMPTS)
    except BoardError as error:
        trial.problem = str(error)
    return trial


def _rule_out_chance(fast: Trial, cautious: Optional[Trial], is_located: bool) -> None:
    """Run again what chance may have decided: a fast program that has only hung, and a cautious one that has passed.

    With no fault located, the board may be unsound for every program, so the cautious one must keep passing.
    """
    if not fast.is_wrong:
        fast.run(_RUNS_IF_LOCATED if is_located else _RUNS_IF_NOT_LOCATED)
    if cautious and not is_located and not fast.has_passed:
        for _ in range(_RUNS_IF_NOT_LOCATED):
            if cautious.has_passed:
                cautious.run(_FIRST_ATTEMPTS)


def _accept_fast(package: Package, hangs: int) -> None:
    """Put the fast program in use, and say that it has passed. `hangs` counts its runs before that."""
    had_fallen_back = package.program != package.fast
    package.use(package.fast)
    _print_passed("")
    if had_fallen_back:
        print("The fast program is in use again.")
    if hangs:
        message = "warning: {} run(s) did not end before one passed. If that is frequent, cool the board."
        print(message.format(hangs), file=sys.stderr)


def _print_passed(how: str) -> None:
    device = "emulator" if emulator() else "DPU"
    print("Self-test passed{}: the {} matches the simulator bit for bit.".format(how, device), flush=True)


def _problems(fast: Trial, cautious: Optional[Trial], is_located: bool) -> List[str]:
    """The sentences that say why no program passed. The core's time limit comes first, if the design is past it."""
    sentences = [describe_limit()] if is_past_limit() else []
    hangs_in_one_place = is_located and not fast.is_wrong  # so the usual advice on heat would mislead
    sentences.append("The DPU keeps timing out at the same place." if hangs_in_one_place else str(fast.problem))
    if cautious:
        sentences.append("The cautious program fails too.")
        if cautious.problem != fast.problem:
            sentences.append(str(cautious.problem))
    return sentences


def _outcomes(trials: List[Trial]) -> Dict[str, Any]:
    """What the report file says of the trials, of which the first is the fast program's."""
    programs = {
        trial.program.name: {"passed": trial.has_passed, "hangs": trial.hangs, "problem": trial.problem}
        for trial in trials
    }
    return {"symptoms": trials[0].symptoms + [trials[0].problem], "programs": programs}
