"""The 8 hours for which the DPU core says that it works, counted from when its design was loaded into the FPGA.

The vendor does not say how the core stops, so a timeout and a wrong result may both be the sign of it.
"""

from contextlib import suppress
from typing import Optional

from .system import emulator, read_system_file

HOURS = 8
LIMIT = "Xilinx's DPU core states a limit of {} hours from when its design is loaded".format(HOURS)
_SECONDS_PER_HOUR = 3600

_loaded_at = None  # type: Optional[float]  # the hours since boot at which this process loaded a design


def note_design_loaded() -> None:
    """Count the design's age from now on, since this process has just loaded it."""
    global _loaded_at
    _loaded_at = _hours_since_boot()


def design_hours() -> Optional[float]:
    """The design's age, or None where there is no design or no clock.

    Unless this process loaded the design, the age counts from boot. That is right on the tutorial's image, and
    elsewhere the most that it can be.
    """
    now = _hours_since_boot()
    if now is None or emulator():
        return None
    return now - (_loaded_at or 0)


def seconds_left() -> Optional[float]:
    """The time until the design reaches the limit, which is negative past it, or None if its age is not known."""
    hours = design_hours()
    return None if hours is None else (HOURS - hours) * _SECONDS_PER_HOUR


def is_past_limit() -> bool:
    """Whether the design is known to be as old as the limit, or older."""
    left = seconds_left()
    return left is not None and left <= 0


def describe_limit() -> str:
    """A sentence that states the limit and, if it is known, the design's age. Past the limit, another has the fix."""
    hours = design_hours()
    if hours is None:
        return LIMIT + ", which on the tutorial's image is at boot."
    origin = "the board booted" if _loaded_at is None else "this run loaded it"
    fix = " Reboot the board, or load the design again." if hours >= HOURS else ""
    return "{}, and {} {:.1f} hours ago.{}".format(LIMIT, origin, hours, fix)


def _hours_since_boot() -> Optional[float]:
    """Linux's uptime, or None. The board has no clock that runs while it is off, so its date cannot be relied on."""
    with suppress(ValueError, IndexError):
        return float(read_system_file("/proc/uptime").split()[0]) / _SECONDS_PER_HOUR
    return None
