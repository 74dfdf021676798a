"""Filling in the Jinja templates, each of which lies beside the code that uses it."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=FunctionLoader(lambda name: next(Path(__file__).parent.glob(f"*/{name}.j2")).read_text("utf-8")),
    autoescape=lambda name: name is not None and name.endswith(".html"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["points"] = lambda fraction: "" if fraction is None else f"{100 * fraction:.2f}"


def render(template: str, /, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(**values)
