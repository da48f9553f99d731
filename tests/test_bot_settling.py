"""What needs a person is settled from Telegram, by buttons and replies. No stack runs."""

import json
from datetime import timedelta

import pytest

from longwatch.access.callers import ORCHESTRATOR
from longwatch.bot import buttons, rivalry
from longwatch.clock import utcnow
from longwatch.orchestrator.dialogs import questions
from longwatch.overview import notifying
from longwatch.runs import pauses
from longwatch.runs.outages import Outage
from longwatch.runtime import Runtime
from longwatch.store.inbox import Message, MessageState
from longwatch.store.pauses import Cause, Scope
from longwatch.store.questions import Question
from tests.support.endings import end, ended, sweep
from tests.support.landings import Shop
from tests.support.phone import StacklessPhone


@pytest.fixture
def phone(pool, telegram):
    return StacklessPhone(pool, telegram)


def refused(command):
    return [{"tool": "Bash", "input": {"command": command}, "grantable": True}]


def pushed(rig, phone):
    sweep(rig)
    phone.round()
    return phone.telegram.sent[-1]


def states(rig):
    return [ticket["state"] for ticket in sorted(rig.ask("ticket", "list"), key=lambda t: t["id"])]


def comments(rig, ticket):
    return [comment["text"] for comment in rig.ticket(ticket)["comments"]]


def asks(rig, monkeypatch, text):
    """The orchestrator, whose dialog takes any answer that is stored."""
    monkeypatch.setattr(Runtime, "is_down", False)
    monkeypatch.setattr(questions, "once_passed_on", lambda *_: None)
    with rig.runtime.board.write() as db:
        db.add(
            Question(text=text, whole_text=text, request="a", is_request=True, asked_at=utcnow())
        )


def answer(rig):
    with rig.runtime.board.read() as db:
        return questions.on_screen(db).answer


def test_a_reply_answers_its_ticket_and_a_late_one_asks_first(runtime, pool, phone):
    ticket = ended(pool, "Migrate", "blocked", "Which folder?")
    push = pushed(pool, phone)
    assert list(push.buttons) == ["Answer", "Retry", "Dismiss"]
    phone.restart_bot()
    phone.says("/help", "/report")
    phone.says("/srv/shop, please", "has your answer", to=push)
    assert (states(pool), comments(pool, ticket)) == (["queued"], ["/srv/shop, please"])
    assert push.buttons == {}

    end(pool, ticket, "blocked", "May I delete it?")
    asked = phone.says("yes", "Ticket 1 is blocked now", to=push)
    phone.taps(asked, "Never mind")
    assert (states(pool), asked.buttons) == (["blocked"], {})


@pytest.mark.parametrize("text", ["1 go ahead", "#1: go ahead", "1,go ahead", "1\ngo ahead"])
def test_a_number_and_words_after_ticket_file_nothing_unasked(pool, phone, text):
    ended(pool, "Migrate", "blocked", "Shall I?")
    asked = phone.says(f"/ticket {text}", "What shall I do")
    assert states(pool) == ["blocked"]
    files = asked.buttons["File it as a new ticket"]
    phone.taps(asked, "Answer ticket 1")
    assert phone.presses(asked, files) == buttons.STALE
    assert (states(pool), comments(pool, 1)) == (["queued"], ["go ahead"])


def test_a_title_that_begins_with_a_number_is_filed_whole_once_that_is_picked(pool, phone):
    phone.taps(phone.says("/ticket 404 page is ugly", "no ticket 404"), "File it as a new ticket")
    phone.says("/ticket 2FA is broken", "Ticket 2 is queued")
    assert [pool.ticket(n)["title"] for n in (1, 2)] == ["404 page is ugly", "2FA is broken"]
    phone.taps(phone.says("Use TOTP", to=phone.sees("Ticket 2 is")), "Comment on ticket 2")
    assert comments(pool, 2) == ["Use TOTP"]
    assert phone.sees("has your comment").text.endswith("Its next run gets the comment.")


def test_a_reply_to_the_orchestrators_words_can_go_to_it(pool, telegram):
    pool.configure(orchestrator={"enabled": True})
    phone = StacklessPhone(pool, telegram)
    with pool.runtime.board.write() as tx:
        notifying.notify(tx, "Shall we release today?", caller=ORCHESTRATOR)
    asked = phone.says("On Friday", "for the orchestrator?", to=pushed(pool, phone))
    phone.taps(asked, "Tell the orchestrator")
    with pool.runtime.board.write() as tx:
        told = tx.get_one(Message, 1)
        assert told.text == "On Friday"
        told.state, told.answer = MessageState.ANSWERED, "At what time?"
    phone.says("At noon", "for the orchestrator?", to=phone.sees("At what time?"))


def test_a_secret_is_masked_also_where_its_line_is_cut(pool, phone):
    url = "postgres://app:hunter22hunter22hunter22hunter22hunter22hunter22@example.org"
    ended(pool, f"{'word ' * 10}{url}", "failed", "No.")
    with pool.runtime.board.write() as tx:
        tx.add(Message(text=f"{'word ' * 10}{url}", caller="cli", state=MessageState.DEAD))
    for command in ("/status", "/tickets", "/ticket 1 go on"):
        assert "hunter" not in phone.says(command, "postgres://app:").text


def test_resume_says_in_plain_words_what_still_holds(pool, phone):
    with pool.runtime.board.write() as tx:
        outage = Outage(Cause.USAGE_LIMIT, "API Error: 429", scope=Scope.AGENTS)
        pauses.begin(pool.runtime, tx, outage, pauses.Candidate("worker", None, "here"))
    assert "429" not in phone.says("/resume", "the usage limit has been reached").text


def test_words_that_could_mean_several_things_are_asked_about(pool, phone):
    ended(pool, "One", "blocked", "Which port?"), ended(pool, "Two", "blocked", "Which host?")
    burst = pushed(pool, phone)
    phone.taps(phone.says("db.example", "an answer?", to=burst), "Answer ticket 2")
    listing = phone.says("/status", "Needs you:")
    phone.says("Thanks", "an answer?", to=listing)
    assert states(pool) == ["blocked", "queued"]
    phone.says("/ticket 1", "Which port?")
    phone.taps(phone.says("5432", "an answer?"), "Answer ticket 1")  # not sent as a reply
    assert (comments(pool, 1), comments(pool, 2)) == (["5432"], ["db.example"])


def test_allow_grants_only_the_request_that_its_message_shows(pool, phone):
    ticket = ended(pool, "Publish", "blocked", "May I?", refused=refused("git push"))
    first = pushed(pool, phone)
    allow = first.buttons["Allow"]
    pool.ask("ticket", "retry", ticket)
    end(pool, ticket, "blocked", "May I?", refused=refused("git push --force"))
    assert phone.presses(first, allow) == buttons.STALE

    second = pushed(pool, phone)
    assert phone.presses(first, second.buttons["Allow"]) == buttons.STALE
    phone.telegram.press(second, second.buttons["Allow"], chat=7)
    asked = phone.says("go ahead", "git push --force", to=second)
    assert (states(pool), pool.ticket(ticket)["granted"]) == (["blocked"], [])
    phone.taps(asked, "Answer and allow")
    assert [call["input"]["command"] for call in pool.ticket(1)["granted"]] == ["git push --force"]


@pytest.mark.parametrize("command", ["echo " + "word " * 900, "DB_PASSWORD=a1b2c3d4 make"])
def test_a_call_that_is_cut_or_masked_cannot_be_allowed(pool, phone, command):
    ended(pool, "Publish", "blocked", "May I?", refused=refused(command))
    push = pushed(pool, phone)
    [need] = pool.status()["needs_you"]
    phone.taps(push, "Allow…")
    card = phone.sees("cannot allow it here")
    asked = phone.says("yes", "also be allowed", to=card)
    assert list(asked.buttons) == ["Answer, and allow nothing", "Never mind"]
    for under in (push, card):
        assert phone.presses(under, f"allow {need['key']}") == buttons.STALE
    assert states(pool) == ["blocked"]


def test_the_report_has_buttons_to_retry_dismiss_and_land(pool, telegram):
    shop = Shop(pool, land="none")
    pool.finished(shop.ticket("echo new >new.txt", worktree=True))
    ended(pool, "Two", "failed", "No."), ended(pool, "Three", "failed", "No.")
    phone = StacklessPhone(pool, telegram)
    report = phone.says("/report", "Done, not landed (1)")
    assert phone.taps(report, "Land #1") == "Ticket 1 is in the queue to land."
    pool.drain()
    assert phone.taps(report, "Retry #2") == "Ticket 2 is queued again."
    assert phone.taps(report, "Dismiss #3") == "Ticket 3 is dismissed."
    assert (shop.landed(), report.buttons, pool.status()["needs_you"]) == ([1], {}, [])
    assert "Landed (1)" in phone.says("/report 2h").text
    assert "soon" in phone.says("/report soon").text


def test_the_mornings_report_has_them_too(pool, phone):
    ended(pool, "One", "failed", "No.")
    pool.ask("report", "--send")
    sweep(pool)
    assert phone.taps(phone.sees("Report since"), "Dismiss #1") == "Ticket 1 is dismissed."


def test_several_options_are_ticked_and_submitted(pool, phone, monkeypatch):
    asks(pool, monkeypatch, "Which?\n1. [ ] Redis\n2. [ ] Disk\n3. [ ] RAM\n4. [ ] Type something")
    card = phone.sees("Which?")
    for label in ("☐ RAM", "☐ Disk", "☐ Redis", "☑ Disk", "Submit"):
        phone.taps(card, label)
    assert answer(pool) == "1.,3."


def test_a_number_can_be_the_answer_itself(pool, phone, monkeypatch):
    asks(pool, monkeypatch, "Which port?\n1. 80\n2. 443\n3. Type something.")
    phone.says("5432", "has your answer", to=phone.sees("Which port?"))
    assert answer(pool) == "5432"


def test_words_allow_no_more_than_the_buttons(pool, phone, monkeypatch):
    asks(pool, monkeypatch, "rm x\n1. Yes\n2. Yes, and do not ask again\n3. No")
    phone.says("2", "nothing was done", to=phone.sees("rm x"))
    assert answer(pool) is None


@pytest.mark.parametrize(("seconds", "given"), [(0, "1"), (10, "2.")])
def test_a_button_works_again_only_if_the_dialog_missed_the_key(
    pool, phone, monkeypatch, seconds, given
):
    asks(pool, monkeypatch, "1. Yes\n2. No")
    card = phone.sees("1. Yes")
    with pool.runtime.board.write() as db:
        question = questions.on_screen(db)
        question.answer, question.pressed_at = "1", utcnow() - timedelta(seconds=seconds)
    phone.taps(card, "Deny")
    assert answer(pool) == given


def test_a_group_goes_on_through_its_upgrade_topics_and_privacy_mode(pool, telegram):
    pool.configure(telegram={"chat_id": -42})
    telegram.chat = -42
    phone = StacklessPhone(pool, telegram)
    phone.round()
    for command in ("status", "doctor"):
        assert "Privacy mode" in pool.run(command).stdout

    telegram.become_a_supergroup(-10042)
    telegram.write(None, migrate_from_chat_id=-42)
    ended(pool, "Migrate", "blocked", "Which port?")
    phone.says("5432", "has your answer", to=pushed(pool, phone))
    phone.restart_bot()
    telegram.membership = "administrator"
    assert phone.says("/status", topic=5).topic == 5
    assert pool.status()["telegram_problems"] == []
    menu = telegram.called("setMyCommands")[-1]
    assert json.loads(menu["scope"])["chat_id"] == -10042
    assert {"status", "report"} <= {one["command"] for one in json.loads(menu["commands"])}
    telegram.closed_topics.add(5)
    assert phone.says("/tickets", topic=5).topic is None


def test_conflicts_that_are_far_apart_never_add_up_to_a_rival():
    seen = rivalry.Rivalry(now := utcnow())
    for _ in range(5):
        assert seen.note_conflict(now) == rivalry.SOON
        now += timedelta(hours=1)
        assert seen.note_success(now)
    for _ in range(3):
        delay = seen.note_conflict(now)
        now += delay
        assert not seen.note_success(now)
    assert (delay, seen.is_lasting) == (rivalry.LATER, True)
