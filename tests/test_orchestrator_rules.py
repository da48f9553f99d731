"""The orchestrator's rules, on a fake terminal."""

import ast
import re
from datetime import timedelta
from pathlib import Path

import pytest

from longwatch import orchestrator
from longwatch.audit import backup, restore
from longwatch.claude.keybindings import KeyAction
from longwatch.clock import utcnow
from longwatch.errors import IllegalMove
from longwatch.orchestrator import reconcile
from longwatch.orchestrator.context import rotation
from longwatch.orchestrator.context import state as context_state
from longwatch.orchestrator.cycle import Cycle
from longwatch.orchestrator.dialogs import questions
from longwatch.orchestrator.inbox import state as inbox_state
from longwatch.orchestrator.inbox import stuck
from longwatch.orchestrator.process import keepalive
from longwatch.orchestrator.terminal import Terminal
from longwatch.store.inbox import Message, MessageState
from longwatch.store.resets import Reset, ResetStep
from longwatch.store.schedule import Slot
from tests.support.fake_terminal import DIALOG, HANDOFF, HANG
from tests.support.rig import ASKS_FOR_HANDOFF

pytestmark = pytest.mark.rules


def the_time_has_come(rig):
    with rig.runtime.board.write() as tx:
        tx.merge(Slot(name=rotation.SLOT, fired_at=utcnow() - timedelta(days=400), due_at=utcnow()))
    rotation.request_if_due(rig.runtime)


def test_534_waiting_messages_arrive_once_each_in_order_in_few_turns(rig, fake):
    rig.tell_all(f"note <{number}> " + "and more " * (number % 40) for number in range(534))
    fake.until(lambda: rig.status()["inbox"]["answered"] == 534)
    assert [int(n) for n in re.findall(r"note <(\d+)>", "".join(fake.prompts))] == [*range(534)]
    assert len(fake.prompts) <= 30


def test_a_swallowed_enter_is_repeated_and_submits_once(fake):
    fake.swallows = 2
    assert fake.answer_to("just once") == "OK"
    assert (fake.keys, fake.story) == (["Enter"] * 3, ["turn"])


def test_no_key_goes_to_a_dialog_or_a_draft_that_came_after_the_last_look(fake):
    fake.answer_to("first")
    terminal, before = Terminal(fake, pane=fake.panes()[0]), list(fake.keys)
    for intrude in (lambda: fake.paste(None, "a person's words"), fake.ask_permission):
        terminal.read_screen()
        intrude()
        assert not terminal.do(KeyAction.SUBMIT)
    assert fake.keys == before


def test_a_request_is_declined_only_after_its_alert_and_stays_listed(rig, fake):
    fake.configure(orchestrator={"stuck_after": "1m"})
    fake.replies["risky"] = fake.ask_permission
    message = rig.tell("risky")
    fake.until(rig.alerts)
    assert "Escape" not in fake.keys
    fake.until(lambda: rig.message(message).state == "answered", 90)
    assert "so Longwatch declined it" in fake.prompts[-1]
    assert [question["state"] for question in rig.status()["questions"]] == ["declined"]
    assert "1" not in fake.keys


def test_a_dialog_that_is_gone_while_the_cli_still_says_waiting_is_no_new_question(rig, fake):
    fake.replies["risky"] = fake.ask_permission
    rig.tell("risky")
    fake.until(rig.alerts)
    fake.screen = None
    fake.elapse(1)
    assert rig.status()["questions"] == []


def test_what_is_left_of_an_answered_dialog_is_no_new_question(rig, fake, monkeypatch):
    fake.replies["risky"] = fake.ask_permission
    rig.tell("risky")
    fake.until(rig.alerts)
    half_gone = DIALOG.replace("Do you want to proceed?", "")
    monkeypatch.setattr(fake, "press", lambda *_: setattr(fake, "screen", half_gone))
    with rig.runtime.board.write() as tx:
        questions.on_screen(tx).answer = "not that"
    fake.until(lambda: fake.screen == half_gone)
    fake.elapse(1)
    assert rig.status()["questions"] == []


def test_it_is_told_the_names_of_the_projects(rig, fake):
    fake.configure(projects={"shop": {"workdir": str(rig.project), "default": True}, "docs": {}})
    fake.until(fake.panes)
    assert f"- shop, in {rig.project}, the default there\n- docs" in " ".join(fake.argv)


def test_a_start_up_dialog_is_left_for_the_user(rig, fake):
    fake.configure(orchestrator={"stuck_after": "1m"})
    fake.until(fake.panes)
    fake.screen = DIALOG
    for _ in range(10):
        fake.skip(30)
        fake.elapse(1)
    assert (fake.keys, rig.orchestrator["state"]) == ([], "waiting")


def test_an_inbox_that_does_not_drain_alerts_even_when_no_cycle_runs(rig, fake):
    rig.tell("hello")
    for _ in range(20):
        stuck.check(rig.runtime)
        fake.skip(30)
    assert rig.alerts() == []
    stuck.check(rig.runtime)
    assert "not draining" in rig.alerts()[0]["title"]
    fake.until(lambda: rig.alerts()[0]["ended_at"])


def test_a_long_hold_by_a_draft_alerts(rig, fake):
    fake.answer_to("first")
    fake.configure(orchestrator={"stuck_after": "5s"})
    fake.box = "half a sentence"
    rig.tell("news")
    fake.until(lambda: any("draft" in alert["title"] for alert in rig.status()["alerts"]))
    assert (fake.box, fake.story) == ("half a sentence", ["turn"])


def test_keep_alive_alone_restarts_and_types_nothing(rig, fake):
    fake.answer_to("first")
    message, before = rig.tell("second"), rig.orchestrator["pid"]
    fake.kill()
    for _ in range(3):
        reconcile.run(rig.runtime, keepalive.ensure_running)
    assert rig.orchestrator["pid"] not in (None, before)
    assert (rig.orchestrator["state"], rig.message(message).state) == ("idle", "pending")


def test_back_off_grows_and_never_gives_up():
    delays = [keepalive.delay_after(deaths) for deaths in range(1, 5000)]
    assert delays == sorted(delays)
    assert (delays[0], delays[-1]) == (timedelta(0), timedelta(minutes=5))


def test_a_conversation_is_given_up_only_when_it_is_what_keeps_the_agent_from_starting(rig, fake):
    fake.answer_to("the secret word is plum")
    session = fake.session

    fake.can_start = lambda resuming: False
    fake.kill()
    fake.until(lambda: len(rig.activity("orchestrator.died")) > 2 + keepalive.SUSPECT_CONVERSATION)
    fake.can_start = lambda resuming: True
    fake.answer_to("still there?")
    assert fake.session == session
    assert rig.status()["alerts"] == []

    fake.can_start = lambda resuming: not resuming
    fake.kill()
    fake.until_reset()
    assert f"could not resume session {session}, and is back in a new" in rig.alerts()[-1]["title"]


def test_a_reply_that_merely_says_950k_tokens_does_nothing(rig, fake):
    fake.replies["size"], fake.tokens = "950k tokens, or 950000 tokens (95%)", 690_000
    fake.answer_to("size?")
    fake.elapse(60)
    assert (fake.story, rig.activity("context")) == (["turn"], [])


def test_the_handoff_strategy_and_a_smaller_window(fake):
    fake.configure(context={"strategy": "handoff", "window": 100_000})
    fake.answer_to("first")
    fake.tokens = 72_000
    fake.answer_to("grow")
    fake.until_reset()
    assert fake.story == ["turn", "turn", "hand-off", "clear", "brief"]


def test_a_hand_off_that_never_comes_is_given_up_and_that_is_told(rig, fake):
    fake.configure(context={"handoff_timeout": "20s"})
    fake.answer_to("first")
    fake.replies[ASKS_FOR_HANDOFF], fake.tokens = HANG, 910_000
    fake.answer_to("grow")
    fake.until_reset()
    assert fake.story == ["turn", "turn", "hand-off", "clear", "brief"]
    assert fake.prompts[-1].count("There is no hand-off") == 1
    assert "without a hand-off: it did not come in time" in rig.alerts()[0]["title"]


def test_a_compaction_that_does_not_shrink_is_tried_twice_and_then_cleared(rig, fake):
    fake.answer_to("first")
    fake.tokens = 720_000
    fake.answer_to("grow")
    fake.until_reset(3)
    assert [reset.kind for reset in rig.resets()] == ["compact", "compact", "clear"]


@pytest.mark.parametrize("obstacle", ["turn", "draft", "conversation"])
def test_a_scheduled_rotation_is_deferred_but_only_so_long(rig, fake, obstacle):
    fake.configure(context={"rotate": "0 3 1 1 *", "max_defer": "30s", "handoff_timeout": "6s"})
    fake.answer_to("first")
    if obstacle == "turn":
        fake.replies |= {"Check what is already done": "Finished.", "long job": HANG}
        message = rig.tell("long job")
        fake.until(lambda: fake.status == "busy")
    elif obstacle == "draft":
        fake.box = "half a thought"
    else:
        fake.type_line("hello from a person")
    the_time_has_come(rig)

    reset = fake.until_reset()
    assert rig.activity("context.began")[0].at - reset.asked_at >= timedelta(seconds=30)
    assert (reset.kind, reset.handoff) == ("rotate", None if obstacle == "draft" else HANDOFF)
    if obstacle == "turn":
        fake.until(lambda: rig.message(message).answer == "Finished.")
        assert "long job" in fake.prompts[-1]
    if obstacle == "draft":
        assert "half a thought" in rig.alerts()[-1]["cause"]
        assert "half a thought" not in "".join(fake.prompts[:-1])


@pytest.mark.parametrize(("stop_reason", "asked"), [("end_turn", 0), ("tool_use", 1)])
def test_a_rotation_takes_up_a_persons_turn_unless_that_had_just_ended(
    rig, fake, stop_reason, asked
):
    fake.configure(context={"handoff_timeout": "2s"})
    fake.replies["by hand"] = lambda: fake.say("So far.", stop_reason)  # and it still says busy
    fake.answer_to("first")
    fake.type_line("by hand")
    rig.run("rotate", "--now")
    fake.until_reset()
    fake.elapse(20)
    assert sum("Check how far you got" in prompt for prompt in fake.prompts) == asked


def test_each_draft_that_a_rotation_takes_is_kept(rig, fake):
    fake.configure(context={"handoff_timeout": "2s"})
    for number, draft in enumerate(("one thought", "another"), 1):
        fake.answer_to("some work")
        fake.box = draft
        rig.run("rotate", "--now")
        fake.until_reset(number)
        assert any(draft in alert["cause"] for alert in rig.alerts())


def test_a_quiet_spell_clears_only_after_real_work_and_a_rotation_then_keeps_the_hand_off(
    rig, fake
):
    fake.configure(
        context={"idle_handoff": "1m", "rotate": "0 3 1 1 *"}, orchestrator={"remote_control": True}
    )
    fake.answer_to("some work")
    name = fake.argv[-2:]
    assert fake.until_reset().kind == "clear"
    the_time_has_come(rig)
    assert fake.until_reset(2).kind == "rotate"
    fake.elapse(180)
    assert fake.story == ["turn", "hand-off", "clear", "brief", "brief"]
    assert HANDOFF in fake.prompts[-1]
    assert (name[0], fake.argv[-2:]) == ("--remote-control", name)


@pytest.mark.parametrize("reset", ["/clear", "/compact"])
def test_what_a_person_says_before_the_brief_is_handed_on_at_the_next_rotation(rig, fake, reset):
    fake.configure(context={"rotate": "0 3 1 1 *", "max_defer": "1s"})
    fake.answer_to("first")
    if reset == "/clear":
        fake.type_line("/clear")
    else:
        rig.run("compact")
        fake.until(lambda: "compact" in fake.story)
    fake.type_line("the release is on Friday")
    fake.until_reset()
    fake.replies[ASKS_FOR_HANDOFF] = "The release is on Friday."
    the_time_has_come(rig)
    assert fake.until_reset(2).handoff == "The release is on Friday."


def test_a_conversation_that_was_taken_over_is_handed_on_at_its_first_rotation(rig, fake):
    fake.configure(context={"rotate": "0 3 1 1 *"})
    fake.answer_to("first")
    the_time_has_come(rig)
    fake.until_reset()
    fake.elapse(1)
    fake.kill()
    fake.session = "0f0e0d0c-0b0a-4908-8706-050403020100"
    fake.say("The plan is settled.", "end_turn")
    reconcile.take_over(rig.runtime, fake.session)
    fake.until(lambda: rig.orchestrator["state"] == "idle")
    assert "--resume" in fake.argv
    the_time_has_come(rig)
    assert fake.until_reset(2).handoff == HANDOFF


def test_a_move_that_is_not_legal_raises_and_changes_nothing(rig, fake):
    fake.answer_to("first")
    cycle, now = Cycle.load(rig.runtime), utcnow()
    message, reset = Message(state=MessageState.ANSWERED), Reset(step=ResetStep.WAIT)
    for move in (
        lambda: inbox_state.move(message, MessageState.PENDING),
        lambda: context_state.move(reset, ResetStep.ACT, now),
        lambda: cycle.process.begin_launch("second", now, resume=False),
        lambda: cycle.process.take_over("another session"),
        cycle.context.pass_to_reset,
    ):
        with pytest.raises(IllegalMove):
            move()
    assert (message.state, reset.step, cycle.process.state) == ("answered", "wait", "idle")


def test_only_a_parts_own_transitions_assign_its_state():
    owned = {"process", "restarts", "motion", "inbox", "context", "usage"}
    moved = {"state", "step", "ended_at", "settled_at", "declined_at"}
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path in Path(orchestrator.__file__).parent.rglob("*.py")
        if path.name != "state.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value).rpartition(".")[2] in owned or node.attr in moved
    ]
    assert found == []


def test_a_restore_tells_of_no_death_of_the_orchestrator_that_ran_at_the_backup(rig, fake):
    fake.answer_to("first")
    saved = backup.make(rig.runtime)
    fake.kill()
    restore.restore(rig.runtime, saved)
    rig.ask("resume")
    assert fake.answer_to("second") == "OK"
    assert (rig.activity("orchestrator.died"), rig.alerts()) == ([], [])
