import re

import pytest

import yolo2dpu


@pytest.fixture
def ran(capsys):
    """Builds tasks, and returns the names of those that were not up to date, in the order in which they ran."""

    def build(*tasks, **settings):
        capsys.readouterr()
        yolo2dpu.build(*tasks, **settings)
        return " ".join(re.findall(r"^\.  (\w+)", capsys.readouterr().out, re.MULTILINE))

    return build
