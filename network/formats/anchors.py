"""The settings anchors= and masks=, read in all the spellings that the ports of YOLO use. Nothing heavy is imported."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yolo2dpu.common import limits
from yolo2dpu.common.errors import UserError
from yolo2dpu.common.files import read_lines, require_file
from yolo2dpu.common.spelling import setting

Anchor = tuple[float, float]  # width, height
Mask = Sequence[int]  # the indices of one head's anchors

_MOST_BYTES = 64 << 10
_SEPARATORS = re.compile(r"""[\s,;/xX\u00d7*()\[\]"']+""")
_BETWEEN_MASKS = re.compile(r"[/;]|[\])]\s*,?\s*[\[(]")  # as in 3,4/0,1 or [[3, 4], [0, 1]]
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# The key of a cfg or a YAML file, and the dashes of a YAML list.
_LEADER = re.compile(r"^(anchors\s*[=:]|(-\s+)+)", re.IGNORECASE)


@dataclass(frozen=True)
class GivenAnchors:
    """anchors= and masks=, as they were typed."""

    anchors: str | Path | None  # numbers, or a file of them. Without them, masks= chooses among a cfg's
    masks: str | None
    forced: bool = False  # whether anchors that seem to be in grid cells are taken as they are

    @property
    def source(self) -> str:
        """What messages call the anchors: their file, or the setting."""
        return str(self.anchors) if isinstance(self.anchors, Path) else "anchors="

    def read_anchors(self) -> list[Anchor]:
        """Parse the anchors, from their file or from the setting's own text."""
        if isinstance(self.anchors, Path):
            require_file(self.anchors)
            size = self.anchors.stat().st_size
            limits.enforce(size, _MOST_BYTES, f"{self.anchors}, size in bytes", "Is it a file of anchors?")
            lines = [(f"{self.anchors}, line {number}", text) for number, text in read_lines(self.anchors)]
        else:
            lines = [(self.source, self.anchors or "")]
        sides = [side for place, text in lines for side in _sides(place, text.split("#")[0])]
        if not sides or len(sides) % 2:
            raise UserError(
                f"{self.source} has {len(sides)} numbers. Give a width and a height for each anchor, and nothing else."
            )
        return list(zip(sides[::2], sides[1::2], strict=True))

    def read_masks(self, anchor_count: int) -> list[Mask]:
        """Parse masks= into the indices of each head's anchors, coarsest head first. It is empty if none were given."""
        if not self.masks:
            return []
        groups = [_words(text) for text in _BETWEEN_MASKS.split(self.masks)]
        indices = {str(index): index for index in range(anchor_count)}
        if not all(group and indices.keys() >= set(group) for group in groups):
            raise UserError(
                f"{setting('masks', self.masks)} must choose among the {anchor_count} anchors, from 0. "
                "Write it as 3,4,5/0,1,2, coarsest head first."
            )
        return [[indices[word] for word in group] for group in groups]


def _words(text: str) -> list[str]:
    """Split a list of numbers at its commas, spaces, brackets and the like."""
    return [word for word in _SEPARATORS.split(text) if word]


def _sides(place: str, text: str) -> list[float]:
    """Parse the widths and heights on one line of anchors. `place` names the line in an error."""
    if not any(map(str.isdigit, text)):  # a heading
        return []
    words = _words(_LEADER.sub("", text))
    for word in words:
        is_side = _NUMBER.fullmatch(word) and 0 < float(word) <= limits.INPUT_SIDE
        if not is_side:
            raise UserError(
                f"{place}: {word[:40]!r} is not an anchor's side in pixels. Write the anchors as 10,13, 16,30, ..."
            )
    return list(map(float, words))
