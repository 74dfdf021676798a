"""Jinja templates of the report, the compiler hand-off and the board package."""
