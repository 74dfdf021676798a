"""What the parts of the report have in common."""

from typing import Any, NamedTuple

from yolo2dpu.pipeline.report.tables import Table


class Section(NamedTuple):
    """What one part of the report gives to the template. One that does not apply gives None for its values."""

    values: dict[str, Any]  # by their names in the templates
    tables: dict[str, Table]  # by the names of their CSV files
