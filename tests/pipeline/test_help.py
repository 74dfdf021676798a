"""`help` and the manual list every task and setting."""

import re

import pytest

from support import ROOT, command, run
from yolo2dpu.dodo import TASKS
from yolo2dpu.pipeline.help import GROUPS, task_help
from yolo2dpu.pipeline.settings import Settings, load_settings

MANUAL = (ROOT / "docs/usage.md").read_text()


def settings_under(title):
    """The names in the first column of the table under a heading of the manual."""
    section = MANUAL.split(f"### {title}\n")[1].split("\n#")[0]
    first_cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("|")]
    return re.findall(r"`(\w+)`", " ".join(first_cells))


def test_help_lists_every_task_and_setting():
    text = run(command("yolo2dpu", "--help")).stdout
    assert [name for name in (*TASKS, *Settings.model_fields) if f"\n  {name} " not in text] == []


def test_the_manual_names_every_task_and_setting():
    assert [name for name in (*TASKS, *Settings.model_fields) if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize("title", GROUPS)
def test_the_manual_groups_the_settings_as_help_does(title):
    assert settings_under(title) == GROUPS[title].split()


def test_help_on_a_task_shows_its_settings_and_no_others():
    text = run(command("yolo2dpu", "help", "train")).stdout
    assert "\n  minutes " in text
    assert "\n  host " not in text


@pytest.mark.parametrize("name", TASKS)
def test_a_tasks_page_has_every_setting_that_changes_its_result(name):
    text = task_help(name)
    assert [setting for setting in TASKS[name].work.settings if f"\n  {setting} " not in text] == []


@pytest.mark.parametrize("name", TASKS)
def test_a_tasks_page_has_an_example_that_is_valid(name):
    example = re.search(rf"yolo2dpu {name} (.*)", task_help(name))[1]
    given = dict(word.split("=") for word in example.split())
    assert load_settings(given).model_fields_set == set(given)
