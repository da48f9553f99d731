import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from longwatch.host.memory import MemoryMeter
from longwatch.runtime import Runtime
from tests.support import statements
from tests.support.browser import browser, chromium, visit  # noqa: F401
from tests.support.fake_terminal import FakeTerminal
from tests.support.postgres import Postgres
from tests.support.rig import Rig, ScriptedModel
from tests.support.site import Site
from tests.support.telegram import Telegram

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
statements.share()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="put every test's board there")


def pytest_collection_modifyitems(items):
    """The long tests, which ask for more time, go first, so that none is left to run on alone."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


def pytest_collection_finish():
    gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
    gc.set_threshold(10_000)  # as in Longwatch's own processes


@pytest.fixture(scope="session", autouse=True)
def _environment_from_nothing(tmp_path_factory):
    """Whoever runs the tests may have a Claude login, a tmux and a Longwatch of their own."""
    path = os.environ["PATH"]
    os.environ.clear()
    home = tmp_path_factory.mktemp("home")
    # At each start the CLI asks these about the desktop and its own package, which takes a while.
    mute = tmp_path_factory.mktemp("mute")
    for program in ("dpkg", "dpkg-query", "gsettings", "xdg-mime"):
        (mute / program).symlink_to(shutil.which("false", path=path))
    os.environ.update(
        # Agents run `python3 -m pytest`, and the machine's own Python may have no pytest.
        PATH=os.pathsep.join([str(mute), str(Path(sys.executable).parent), path]),
        HOME=str(home),
        CLAUDE_CONFIG_DIR=str(home),
        LANG="C.UTF-8",
    )


@pytest.fixture(scope="session", autouse=True)
def _calm_machine(tmp_path_factory):
    """In this process, no stall or OOM kill of the machine that runs the tests holds a run up."""
    root = tmp_path_factory.mktemp("machine")
    meter = property(lambda runtime: MemoryMeter(runtime.settings.pressure.cgroup, root))
    with mock.patch.object(Runtime, "memory", meter):
        yield


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
        model.release_all()


@pytest.fixture
def rig(request, model):
    """An installation that is not yet running."""
    rig = Rig(Path(tempfile.mkdtemp(prefix="lw-")).resolve(), model.url)
    if request.config.getoption("--postgres") and not request.node.get_closest_marker("sqlite"):
        rig.configure(database_url=request.getfixturevalue("postgres").new_board())
    if request.node.get_closest_marker("rules") and not request.node.get_closest_marker("stack"):
        rig.up = lambda: pytest.fail("In a file of rules, mark a test that starts a stack `stack`.")
    failures = request.session.testsfailed
    yield rig
    if request.session.testsfailed > failures:
        rig.describe()
    rig.tear_down()


@pytest.fixture
def stack(rig):
    """A running stack with an idle orchestrator."""
    rig.up().until_state("idle")
    return rig


@pytest.fixture
def fake(rig, monkeypatch):
    """An orchestrator on a fake terminal, with no stack."""
    fake = FakeTerminal(rig, monkeypatch)
    yield fake
    fake.tear_down()


@pytest.fixture
def pool(rig):
    """Not yet running, and without an orchestrator. Profile `sh` runs a ticket's body."""
    rig.configure(
        orchestrator={"enabled": False},
        tickets={"retry_delay": 0},
        profiles={"sh": {"kind": "command", "command": ["sh", "-c", "read title; exec sh -s"]}},
    )
    return rig


@pytest.fixture
def telegram(rig):
    with Telegram() as server:
        token_file = rig.root / "token"
        token_file.write_text(server.TOKEN + "\n")
        rig.configure(
            telegram={"token_file": str(token_file), "chat_id": 42, "api_url": server.url}
        )
        yield server


@pytest.fixture
def site(pool):
    with Site(pool) as serving:
        yield serving


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def runtime(request, pool) -> Runtime:
    """A board with no stack, on each database."""
    if request.param == "postgresql":
        pool.configure(database_url=request.getfixturevalue("postgres").new_board())
    return pool.runtime
