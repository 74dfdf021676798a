"""Filling in the Jinja templates, each of which lies beside the code that uses it."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from yolo2dpu.common.console import as_points


def _read_template(name: str) -> str:
    """The text of NAME.j2, from whichever folder of pipeline/ has it."""
    return next(Path(__file__).parent.glob(f"*/{name}.j2")).read_text("utf-8")


_ENVIRONMENT = Environment(
    loader=FunctionLoader(_read_template),
    autoescape=lambda name: name is not None and name.endswith(".html"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["points"] = as_points


def render(template: str, /, **values: Any) -> str:
    """Fill in a template, named without its .j2. Values are escaped only for HTML, and a missing one is an error."""
    return _ENVIRONMENT.get_template(template).render(**values)
