"""Memory outlasts whatever git does to its folder, and still does as a person says."""

import random
import shutil
import subprocess

import pytest

from longwatch.recall.memory import actions, briefing, in_git, layout, projects
from longwatch.recall.memory.folder import Memory
from tests.support.rig import refusal
from tests.support.transcripts import Transcript


@pytest.fixture
def repo(rig):
    rig.repository()
    for text in ("First.", "Second."):
        add(rig, text)
    return rig


@pytest.fixture
def committed(repo):
    (repo.project / ".longwatch/.gitignore").unlink()
    git(repo, "branch before", "add -A", "commit -qm Memory")
    add(repo, "Third.")
    return repo


def git(rig, *commands):
    for command in commands:
        done = subprocess.run(
            ["git", *command.split()], cwd=rig.project, env=rig.env, capture_output=True, text=True
        )
        assert done.returncode == 0, (command, done.stderr)
    return done.stdout


def add(rig, text):
    actions.add(rig.runtime, rig.project, actions.write("note", text, by="me"))


def known(rig):
    assert rig.project in projects.enabled(rig.runtime)
    return [fact.text for fact in Memory(rig.project).facts]


def notes(rig):
    return layout.in_use(rig.project) / "notes.md"


def delete_by_hand(rig, text):
    items = notes(rig).read_text().split("\n- ")
    notes(rig).write_text("\n- ".join(i.rstrip() for i in items if not i.startswith(text)) + "\n")


@pytest.mark.parametrize("command", ["clean -fdx", "clean -fdX", "clean -fx -- *.md"])
def test_it_comes_back_after_a_clean_with_a_persons_edits(repo, command):
    delete_by_hand(repo, "First.")
    notes(repo).write_text(notes(repo).read_text().replace("Second", "2nd") + "\nMy prose.\n")
    repo.ask("index")
    before = notes(repo).read_text()
    git(repo, command)
    assert not notes(repo).exists()
    told = briefing.for_a_worker(repo.runtime, repo.project)
    assert ("2nd." in told, "First." in told) == (True, False)
    assert (notes(repo).read_text(), git(repo, "status --short")) == (before, "")


def test_an_opted_in_project_stays_so_until_memory_off(rig):
    (other := rig.root / "other").mkdir()
    rig.ask("memory", "init", "--project", other)
    shutil.rmtree(other / ".longwatch")
    log = Transcript(rig, cwd=other).says("Never deploy on a Friday.")
    assert len(rig.ask("memory", "list", "--project", other)) == 1
    for project in (other, rig.project):
        rig.ask("memory", "off", "--project", project)
    assert (projects.enabled(rig.runtime), briefing.for_a_worker(rig.runtime, other)) == ([], "")
    assert "Friday" in (other / ".longwatch/memory/corrections.md").read_text()
    shutil.rmtree(other / ".longwatch")
    log.says("Never deploy at night.")
    assert rig.ask("memory", "list", "--project", other) == list(other.iterdir()) == []
    assert "has no memory" in refusal(rig.run("memory", "off", "--project", rig.root), 2)
    rig.env["CLAUDECODE"] = "1"
    assert "Only a person" in refusal(rig.run("memory", "off"), 2)


def test_it_goes_on_during_a_stash_and_the_pop_succeeds(repo):
    (repo.project / "scratch").write_text("Mine.")
    git(repo, "stash --all")
    assert known(repo) == ["First.", "Second."]
    add(repo, "Third.")
    delete_by_hand(repo, "First.")
    assert git(repo, "status --short") == ""
    assert known(repo) == ["Second.", "Third."]
    git(repo, "stash pop")
    assert known(repo) == ["Second.", "Third."]
    assert notes(repo) == repo.project / ".longwatch/memory/notes.md"
    assert git(repo, "status --short") == "?? scratch\n"


def test_a_pop_straight_after_a_clean_sets_nothing_back(repo):
    git(repo, "stash --all")
    add(repo, "Third.")
    git(repo, "stash --all", "stash apply")
    add(repo, "Fourth.")
    git(repo, "clean -fdx", "stash pop")
    assert known(repo) == ["First.", "Second.", "Third.", "Fourth."]


def test_an_empty_memory_does_not_stand_in_the_way_of_a_pop(rig):
    rig.repository()
    projects.enable(rig.runtime, rig.project)
    git(rig, "stash --all")
    add(rig, "First.")
    git(rig, "stash pop")
    assert (known(rig), git(rig, "status --short")) == (["First."], "")


@pytest.mark.parametrize("ending", ["dropped", "left"])
def test_the_pages_return_to_their_place_when_a_stash_is_not_popped(repo, ending, monkeypatch):
    git(repo, "stash --all")
    add(repo, "Third.")
    if ending == "dropped":
        git(repo, "stash drop")
    else:
        monkeypatch.setattr(in_git, "STASH_PATIENCE", -in_git.STASH_PATIENCE)
    assert known(repo) == ["First.", "Second.", "Third."]
    assert (layout.interim_folders(repo.project), git(repo, "status --short")) == ([], "")


def test_a_page_made_anew_after_a_clean_is_joined_and_a_renamed_one_is_not_doubled(repo):
    git(repo, "clean -fdx")
    notes(repo).parent.mkdir(parents=True)
    notes(repo).write_text("- By hand.\n")
    assert known(repo) == ["First.", "Second.", "By hand."]
    assert git(repo, "status --short") == ""
    notes(repo).rename(notes(repo).with_name("mine.md"))
    assert (known(repo), notes(repo).exists()) == (["First.", "Second.", "By hand."], False)


@pytest.mark.parametrize(
    "commands",
    [
        ["reset --hard"],
        ["restore ."],
        ["stash", "stash pop"],
        ["commit -qam More", "reset --hard HEAD~2"],
        ["commit -qam More", "revert --no-edit HEAD"],
        ["commit -qam More", "restore --source HEAD~ .longwatch"],
        ["commit -qam More", "checkout before", "checkout main"],
        ["commit -qam More", "checkout before", "stash --all", "stash pop", "checkout main"],
    ],
    ids=", ".join,
)
def test_a_committed_memory_is_not_set_back(committed, commands):
    for command in commands:
        git(committed, command)
        assert known(committed) == ["First.", "Second.", "Third."]
    assert not layout.is_ignored(committed.project)


def test_a_pop_that_conflicts_leaves_a_page_without_gits_marks(committed):
    git(committed, "stash", "checkout before", "restore --source main .longwatch")
    page = committed.project / ".longwatch/memory/notes.md"
    page.write_text(page.read_text() + "- Elsewhere.\n")
    git(committed, "add -A", "commit -qm Other")
    assert sorted(known(committed)) == ["Elsewhere.", "First.", "Second.", "Third."]
    subprocess.run(["git", "stash", "pop", "-q"], cwd=committed.project, env=committed.env)
    assert "<<<<<<<" in page.read_text()
    assert (len(known(committed)), "<<<<<<<" in notes(committed).read_text()) == (4, False)


def test_deletions_and_edits_of_a_committed_memory_hold_however_they_arrive(committed):
    delete_by_hand(committed, "Third.")  # which leaves the page as the last commit has it
    assert known(committed) == ["First.", "Second."]
    delete_by_hand(committed, "First.")
    notes(committed).write_text(notes(committed).read_text().replace("Second", "2nd"))
    git(committed, "commit -qam Tidy")  # before Longwatch looks, as with a pull
    assert known(committed) == ["2nd."]
    git(committed, "reset --hard HEAD~")
    assert known(committed) == ["2nd."]


@pytest.mark.parametrize("seed", range(2))
def test_no_run_of_git_commands_loses_a_fact_or_brings_one_back(repo, seed):
    chance, wanted = random.Random(seed), ["First.", "Second."]
    commands = ["clean -fdx", "stash --all", "stash --all", "stash pop", "stash pop", "stash apply"]
    commands += ["stash drop", "reset --hard", "checkout -B other", "add -A"]
    for step in range(12):
        for command in chance.choices(commands, k=chance.randint(1, 2)):
            subprocess.run(
                ["git", *command.split()], cwd=repo.project, env=repo.env, capture_output=True
            )
        assert sorted(known(repo)) == sorted(wanted)
        assert git(repo, "status --short") == ""
        if chance.random() < 0.3 and len(wanted) > 1:
            delete_by_hand(repo, wanted.pop(0))
        wanted.append(f"Fact {step}.")
        add(repo, wanted[-1])


@pytest.mark.parametrize("there", ["jobs/a.md", ".gitignore", "memory/notes.md"])
def test_memory_is_ignored_also_where_its_folder_was_there_before(rig, there):
    rig.repository()
    (path := rig.project / ".longwatch" / there).parent.mkdir(parents=True)
    path.write_text("- Theirs.\n")
    Transcript(rig).says("Never quote me on this.")
    rig.ask("index")
    staged = git(rig, "add -A", "diff --cached --name-only").split()
    assert staged == ([] if there.startswith("memory") else [f".longwatch/{there}"])

    [ours] = [p for p in rig.project.rglob(".gitignore") if "Delete this" in p.read_text()]
    ours.unlink()
    rig.ask("index")
    assert "corrections.md" in git(rig, "add -A", "diff --cached --name-only")
