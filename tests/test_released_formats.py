"""What the released version stored opens whole, and no field has left what it printed."""

import contextlib
import json
import sqlite3

import pytest

from longwatch.claude.spool import Spool
from longwatch.config import load
from longwatch.runs.run_files import Exits, Family, MemoryUse, Spec
from tests.support.released import as_far_as, fields, unpack_sample

pytestmark = pytest.mark.sqlite

# Columns that a migration drops on purpose.
DROPPED = {"orchestrator.requested_at"}


@pytest.fixture
def home(rig):
    unpack_sample(rig.root)
    return rig


def recorded(home, name):
    return json.loads((home.root / name).read_text())


def cells(board):
    """Each column's values."""
    with contextlib.closing(sqlite3.connect(board)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        columns = "SELECT name FROM pragma_table_info(?)"
        return {
            f"{table}.{column}": {
                value for [value] in db.execute(f'SELECT "{column}" FROM {table}')
            }
            for [table] in tables
            if table not in ("alembic_version", "sqlite_sequence")
            for [column] in db.execute(columns, [table])
        }


def shows_what_it_showed(home, *, but=()):
    views = recorded(home, "views.json")
    # The sample has no transcripts, so that only the index can answer.
    views["sessions stats"]["passed_over"] = {}
    for session in views["sessions list"]:
        session["transcript"] = None
    for command, shown in views.items():
        if command not in but:
            assert as_far_as(shown, home.ask(*command.split())) == shown, command


def test_the_board_keeps_every_value(home):
    before = cells(home.paths.board)
    assert all(before.values())
    home.ask("status")
    after = set().union(*cells(home.paths.board).values())
    # In any column, since a migration may move them.
    assert {column for column, values in before.items() if values - after} <= DROPPED


def test_the_board_the_indexes_and_memory_show_what_they_showed(home):
    (home.root / "vault" / "Plan.md").unlink()  # so that only the index can answer
    (home.root / "vault").rmdir()
    shows_what_it_showed(home)


def test_no_command_has_lost_a_field(home):
    for command, names in recorded(home, "fields.json").items():
        lost = set(names) - fields(home.ask(*command.split()))
        # Under that one are the causes of the day's spending, and the sample's day has passed.
        assert {name for name in lost if not name.startswith(".today.tokens.")} == set(), command


def test_a_backup_restores_into_an_empty_home(home):
    handoffs = {path.name: path.read_text() for path in home.paths.handoffs.iterdir()}
    home.paths.runs.rename(home.root / "runs")  # which a backup does not hold
    home.home.rename(home.root / "lost")
    (home.project / ".longwatch").rename(home.root / "lost" / "memory")
    assert home.ask("restore", home.root / "backup.tar.gz")["problems"] == []
    (home.root / "runs").replace(home.paths.runs)
    shows_what_it_showed(home, but=["activity"])  # which now tells of the restore
    assert {path.name: path.read_text() for path in home.paths.handoffs.iterdir()} == handoffs


def test_run_files_and_spool_lines_open(home):
    [run] = home.paths.runs.glob("ticket-1/*/")
    assert [step.kind for step in Spec.read(run / "spec.json").steps] == ["agent", "verify"]
    assert [end.succeeded for end in Exits.read(run / "exit.json").steps.values()] == [True, True]
    assert MemoryUse.read(run / "memory.json").peak > 0
    assert Family.read(run / "family.json").members
    lines = (home.paths.live / "hooks.jsonl").read_text().splitlines()
    assert [(event.name, event.launch) for event in Spool(home.paths.live).take().events] == [
        (line["hook_event_name"], line["launch"]) for line in map(json.loads, lines)
    ]


def test_settings_a_job_and_a_handoff_are_read(home):
    settings = load.Source.read(home.paths.config).settings
    assert (settings.host, settings.pressure.reserve) == ("example", 100 << 20)
    [job] = home.ask("job", "list")
    assert (job["name"], job["schedule"]) == ("tidy", "0 0 29 2 *")
    assert "\nThe release is on Friday." in home.run("brief", "--whole").stdout
