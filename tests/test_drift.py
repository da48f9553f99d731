"""What could drift apart: the manual and the product, and tasks and those who name them."""

import functools
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from longwatch.cli.main import app
from longwatch.config import load
from longwatch.config.queues import TaskCall, Wakeup
from longwatch.config.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(group=None, prefix="longwatch"):
    group = group or typer.main.get_command(app)
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", {flag for given in command.params for flag in given.opts}


@functools.cache
def flags_by_command():
    return dict(commands())


def test_the_settings_page_has_every_key_and_its_true_default():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("settings.md", "projects.md"))
    rows = dict(re.findall(r"(?m)^\| `([\w.]+)` \|(.*?)\|", page))
    assert sorted(rows) == sorted(load.known_keys(Settings))
    defaults = [
        f"{key} = {found[1]}"
        for key, cell in rows.items()
        if (found := re.fullmatch(r" `([^/]+)` ", cell))
    ]
    assert load.parse("\n".join(defaults), "the page") == Settings()


def test_the_commands_page_has_every_command():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in flags_by_command() if f"| `{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_settings_and_links_exist(page):
    text, known = page.read_text(), flags_by_command()
    for line in re.findall(r"(?m)(?:^|`)(longwatch [a-z][^`#\n]*)", text):
        [name] = [name for name in known if f"{line} ".startswith(f"{name} ")]
        assert set(re.findall(r"--[a-z-]+", line)) <= known[name], line
    for example in re.findall(r"(?s)```toml\n(.*?)```", text):
        assert load.parse(example, page.name) != Settings()
    for target, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", text):
        linked = (page.parent / (target or page.name)).read_text(errors="replace")
        headings = re.findall(r"(?m)^#+ (.*)", linked)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_beat_and_every_wake_up_name_a_task_on_its_own_queue(rig):
    ask = (
        "import json; from longwatch.workers.celery import app;"
        "print(json.dumps([{n: getattr(t, 'queue', None) for n, t in app.tasks.items()},"
        "[entry['task'] for entry in app.conf.beat_schedule.values()]]))"
    )
    queues, scheduled = json.loads(
        subprocess.check_output([sys.executable, "-c", ask], env=rig.env)
    )
    assert set(scheduled) <= queues.keys()
    # Only beat starts these.
    assert {Wakeup.CHECK_UPDATES.task, Wakeup.RESET_TIMERS.task} <= set(scheduled)
    named = {name.task: name.queue for name in (*Wakeup, *TaskCall)}
    assert {task: queues.get(task) for task in named} == named
