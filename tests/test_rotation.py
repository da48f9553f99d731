import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, update

from longwatch.claude.scripted_model import Reply
from longwatch.clock import utcnow
from longwatch.orchestrator.context import resets, rotation
from longwatch.store.resets import Reset, ResetKind
from tests.support.rig import alive, until

HANDOFF = "In flight: the blue migration."


@pytest.fixture(autouse=True)
def _hands_off(model):
    model.hands_off(Reply(HANDOFF))


def rotate(rig):
    with rig.runtime.board.write() as tx:
        return resets.ask_by_hand(tx, rig.runtime.settings, ResetKind.ROTATE, now=False)


def test_rotation_with_500_messages_waiting_gives_the_brief_first(stack, model):
    before = stack.orchestrator
    gate = model.gate()
    model.hands_off(Reply(HANDOFF, after=gate))
    stack.answer_to("the secret word is plum")
    rotate(stack)
    until(lambda: "hand-off" in model.story)
    ids = stack.tell_all(f"note <{number}>" for number in range(500))
    gate.set()

    stack.until_message(ids[-1], seconds=90)
    first, *rest = model.turns[2:]
    assert (first.replies_so_far, HANDOFF in first.latest, "note <" in first.latest) == (
        0,
        True,
        False,
    )
    assert "Waiting messages: 500" in first.latest
    assert [int(n) for turn in rest for n in re.findall(r"note <(\d+)>", turn.latest)] == [
        *range(500)
    ]
    assert "plum" not in rest[-1].conversation
    assert not alive(before["pid"])
    assert stack.orchestrator["session_id"] != before["session_id"]
    assert stack.alerts() == []


def test_killing_longwatch_at_each_step_of_a_rotation_ends_in_one_briefed_orchestrator(rig, model):
    """A tmux on the PATH kills the whole stack just before, or just after, each thing it does."""
    real, plan = shutil.which("tmux"), rig.root / "plan"
    (rig.root / "shim").mkdir()
    rig.script(
        "shim/tmux",
        f"""read when words <{plan}
        case "$*" in *"${{words:-nothing}}"*)
            sed -i 1d {plan}
            [ $when = before ] || {real} "$@"
            kill -9 $(cut -d' ' -f4 /proc/$PPID/stat) $PPID; exit;;
        esac
        exec {real} "$@" """,
    )
    rig.env["PATH"] = f"{rig.root / 'shim'}:{rig.env['PATH']}"
    plan.write_text("\n")
    rig.up().answer_to("the secret word is plum")
    before = rig.orchestrator
    handoff = ["before load-buffer", "after load-buffer", "after Enter"]
    restart = ["before respawn-pane", "after respawn-pane"]
    plan.write_text("\n".join([*handoff, *restart, *handoff, "", ""]))
    rotate(rig)
    message, kills = rig.tell("after the rotation"), 0

    while rig.message(message).state != "answered":
        until(lambda: not rig.status()["running"] or rig.message(message).state == "answered")
        if not rig.status()["running"]:
            kills += 1
            rig.run("up", "--detach")
    assert (kills, plan.read_text().strip()) == (8, "")
    assert model.story == ["turn", "hand-off", "turn", "turn"]
    assert HANDOFF in model.turns[2].latest
    assert [turn.replies_so_far for turn in model.turns[2:]] == [0, 1]
    assert [reset.kind for reset in rig.resets()] == ["rotate"]
    assert len([p for p in rig.processes() if rig.runtime.claude.self_report(p)]) == 1
    assert not alive(before["pid"])


def test_a_rotation_gives_way_to_a_draft_that_it_could_not_keep(stack):
    stack.answer_to("first")
    before = stack.orchestrator
    stack.tmux("set-buffer", "a line of a long paste\n" * 30)
    stack.tmux("paste-buffer", "-p", "-t", before["pane"])
    until(lambda: "[Pasted text" in stack.screen)
    stack.run("rotate", "--now")
    assert "draft" in stack.until_reset().reason
    assert (stack.orchestrator["pid"], "[Pasted text" in stack.screen) == (before["pid"], True)


def test_a_persons_words_during_the_hand_off_are_handed_on_also_past_their_escape(stack, model):
    stack.answer_to("first")
    gate, handoff = model.gate(), "The user says to leave prod alone."
    model.hands_off(Reply("Too early.", after=gate))
    rotate(stack)
    until(lambda: "hand-off" in model.story)
    stack.type_line("never touch prod")
    until(lambda: "Queued" in stack.screen)
    model.hands_off(Reply(handoff))
    model.when("# Brief", Reply(after=model.gate()))
    gate.set()
    assert stack.until_reset().handoff == handoff
    assert model.story[:4] == ["turn", "hand-off", "turn", "hand-off"]

    until(lambda: model.heard("# Brief"))
    stack.press("Escape")  # which takes the brief back, so it is given again
    stack.answer_to("next")
    assert model.turns[-1].conversation.count(handoff) == 1


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("0 3 * * *", "2026-06-01", ["06-01 01:00", "06-02 01:00"]),
        ("30 2 * * *", "2026-03-29", ["03-29 01:00", "03-30 00:30"]),
        ("30 2 * * *", "2026-10-25", ["10-25 00:30", "10-26 01:30"]),
    ],
    ids=["summer", "an hour that is skipped", "an hour that is repeated"],
)
def test_each_slot_in_the_configured_zone_gives_one_rotation(rig, cron, start, expected):
    rig.configure(timezone="Europe/Berlin", context={"rotate": cron})
    midnight, fired = datetime.fromisoformat(start).replace(tzinfo=UTC), []
    for now in (midnight + timedelta(minutes=30 * n) for n in range(96)):
        rotation.request_if_due(rig.runtime, now)
        with rig.runtime.board.write() as db:
            fired += [f"{now:%m-%d %H:%M}"] * db.execute(delete(Reset)).rowcount
    assert fired == expected


def test_a_rotation_follows_a_tz_that_names_no_place(rig, monkeypatch):
    monkeypatch.setenv("TZ", "CST-8")
    rig.configure(context={"rotate": "0 3 * * *"})
    asked = []
    for hour in (17, 18, 19):
        rotation.request_if_due(rig.runtime, datetime(2026, 6, 1, hour, tzinfo=UTC))
        with rig.runtime.board.write() as db:
            asked.append(db.execute(delete(Reset)).rowcount)
    assert asked == [0, 0, 1]


def test_a_host_that_was_off_for_days_rotates_once(runtime, pool):
    pool.configure(orchestrator={"enabled": True}, context={"rotate": "0 3 * * *"})
    noon = utcnow().replace(hour=12)
    for now in (noon, noon + timedelta(days=5), noon + timedelta(days=5, minutes=1)):
        rotation.request_if_due(pool.runtime, now)
        with pool.runtime.board.write() as db:
            db.execute(update(Reset).values(ended_at=now))
    assert len(pool.resets()) == 1
