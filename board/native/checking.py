"""Loading the C library, which is used only after it has given the Python's results on this machine."""

from typing import Optional

import numpy as np

from ..model.decoder import Loops
from ..model.masks import BoxMask
from ..model.preprocessing import Preprocessor, input_table
from ..model.suppression import kept_rotated_rows, kept_rows, voted_corners
from ..package import Package
from .building import MAIN, NoLibrary, load_built
from .jpeg import load_jpeg_decoder
from .library import POSITIONS, Library

_PICTURE_SHAPE = 45, 62
_BGR_STEPS = 1  # by which the input may differ. OpenCV's own results differ so between processors.
_YUYV_STEPS = 2  # at _YUYV_POSITION, since the C resizes before it converts
_YUYV_POSITION = 7
_UNCLIPPED_YUYV = 100, 160  # bytes that make colours within RGB
_BOXES = 40


def load_library(preprocessor: Preprocessor, position: int) -> Library:
    """Build the library if need be, load it, and check it for an input of that position. Or else raise NoLibrary."""
    if position not in POSITIONS:
        raise NoLibrary("the C library cannot write an input of position {}".format(position))
    library = load_built(MAIN, Library)
    random = np.random.RandomState(0)
    _check_preprocessing(library, preprocessor, position, random)
    _check_decoding(library, random)
    _check_masks(library, random)
    return library


def library_if_any(preprocessor: Preprocessor, position: int) -> Optional[Library]:
    """The library as `load_library` gives it, or None where the Python must do the work."""
    try:
        return load_library(preprocessor, position)
    except NoLibrary:
        return None


def library_status(package: Package) -> str:
    """A sentence that says whether the C or the Python does a package's work on the CPU, and if the Python, why."""
    try:
        load_library(package.model.preprocessor, package.tensors[0].position)
    except NoLibrary as reason:
        return "The Python does the CPU's work, several times slower than the C, because {}.".format(reason)
    in_c = "The C library does the CPU's work, and gives the Python's results."
    try:
        load_jpeg_decoder()
    except NoLibrary as reason:
        message = "{} But OpenCV decodes Motion JPEG, a third slower, for want of libjpeg-turbo's -dev package: {}."
        return message.format(in_c, reason)
    return in_c


def _check_preprocessing(
    library: Library, preprocessor: Preprocessor, position: int, random: "np.random.RandomState"
) -> None:
    """Raise NoLibrary unless the library preprocesses noise in BGR and in YUYV as the Python does."""
    bgr = random.randint(0, 256, _PICTURE_SHAPE + (3,)).astype(np.uint8)
    yuyv = random.randint(*_UNCLIPPED_YUYV, size=_PICTURE_SHAPE + (2,)).astype(np.uint8)
    cases = ("BGR", bgr, position, _BGR_STEPS), ("YUYV", yuyv, _YUYV_POSITION, _YUYV_STEPS)
    for name, pixels, case_position, allowed in cases:
        found = np.zeros(preprocessor.shape, np.int8)
        library.preprocess(preprocessor, pixels, case_position, found)
        expected = np.zeros_like(found)
        preprocessor.preprocess_int8(pixels, input_table(2.0**case_position), expected)
        worst = np.abs(found.astype(np.int16) - expected).max()
        if worst > allowed:
            raise _wrong("input from {}, by up to {}".format(name, worst))


def _check_decoding(library: Library, random: "np.random.RandomState") -> None:
    """Raise NoLibrary unless the library scans random logits and treats random boxes as the Python does."""
    logits = random.randint(-128, 128, (_BOXES, 21)).astype(np.int8)
    for part, lowest in (logits, 120), (logits[:, 4:5], -3):
        if not np.array_equal(library.passing_rows(part, lowest), Loops().passing_rows(part, lowest)):
            raise _wrong("candidates")
    starts = random.rand(_BOXES, 2)
    corners = np.hstack([starts, starts + random.rand(_BOXES, 2)])
    classes = random.randint(0, 2, _BOXES)
    if not np.array_equal(library.kept_rows(corners, classes, 0.2), kept_rows(corners, classes, 0.2)):
        raise _wrong("boxes after NMS")
    votes = corners, np.linspace(1, 0.1, _BOXES), classes, np.arange(0, _BOXES, 4), 0.1
    if not np.allclose(library.voted_corners(*votes), voted_corners(*votes)):
        raise _wrong("boxes after voting")
    rotated = random.rand(_BOXES, 5)
    if not np.array_equal(library.kept_rotated_rows(rotated, classes, 0.4), kept_rotated_rows(rotated, classes, 0.4)):
        raise _wrong("rotated boxes after NMS")


def _check_masks(library: Library, random: "np.random.RandomState") -> None:
    """Raise NoLibrary unless the library makes the Python's mask from random prototypes."""
    prototypes = random.randint(-128, 128, (6, 7, 35)).astype(np.int8)
    coefficients = random.randint(-128, 128, 35) / 16
    mask = prototypes, coefficients, (11.5, 3, 38, 29), (40, 30), (0, 0.5, 7, 5)
    if not np.array_equal(BoxMask(*mask, arithmetic=library).whole(), BoxMask(*mask).whole()):
        raise _wrong("masks")


def _wrong(what: str) -> NoLibrary:
    """The error for a library whose result, `what`, is not the Python's."""
    return NoLibrary("the C library differs from the Python in its {}: try another compiler in CC".format(what))
