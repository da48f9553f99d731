"""The checks. systemd starts this in the guest at each boot, and the host reads what it prints."""

import json
import re
import shlex
import socket
import time
import traceback
from pathlib import Path

from longwatch.host import systemd
from tests.boot import FAILED, FINISHED, machine
from tests.boot.machine import CONFIG, HOME, PROJECT, api, root, status, until, user
from tests.support.telegram import Telegram

BEFORE_REBOOT = Path("/root/before-reboot.json")
TAKE_ALL_RAM = "python3 -c " + shlex.quote(
    "import mmap; flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE; "
    "held = [mmap.mmap(-1, 1 << 29, flags) for _ in range(64)]"
)
TRUE_ALERTS = r"The kernel killed a process|RAM ran short|reboot"


def a_failed_install_says_why_and_leaves_nothing():
    machine.move_in()
    settings = CONFIG.read_text()
    with socket.create_server(("127.0.0.1", machine.WEB_PORT)):
        done = user("longwatch service install", check=False)
    print(done.said)
    assert (done.returncode, "Port 8787 is in use" in done.said) == (1, True), done.said
    left = root(f"find {HOME} -name longwatch.service -o -name service.env").said
    left += user("systemctl --user list-units --all --no-legend 'longwatch*'").said
    assert (left, CONFIG.read_text()) == ("", settings), left


def an_ordinary_user_installs_the_service():
    # With no polkit here, only root can turn lingering on, and the command has to say so.
    said = user("longwatch service install").said
    print(said)
    root(re.search(r"`sudo (loginctl enable-linger user)`", said)[1])
    answered(api("inbox", text="The release is on Friday.")["id"])


def the_cli_passes_the_self_test():
    def verdict():
        agent = status()["agent"]
        return agent["selftest"] != "pending" and agent

    assert (agent := until(verdict, "the self-test"))["selftest"] == "passed", agent


def doctor_names_the_fix_for_oomd():
    def findings():
        found = json.loads(user("longwatch doctor --json", check=False).stdout)
        return {one["check"]: one["detail"] for one in found if one["state"] != "ok"}

    before = findings()
    assert before.keys() == {"oomd"}, before
    root(re.search(r"`sudo (.*?)`", before["oomd"])[1])
    assert not (after := findings()), after


def a_restart_disturbs_no_agent():
    number, before = begin_ticket("restart"), status()
    message = api("inbox", text="Plant the kumquats.")["id"]
    user("systemctl --user restart longwatch")
    (PROJECT / "go-restart").touch()
    assert outcomes(number) == ["done"], api(f"tickets/{number}")["runs"]
    answered(message)
    assert len(model.heard("kumquats")) == 1
    after = status()
    assert after["processes"]["beat"] != before["processes"]["beat"]
    assert after["orchestrator"]["pid"] == before["orchestrator"]["pid"], after["orchestrator"]


def the_kernel_kills_a_run_and_not_the_orchestrator():
    before = status()
    number = api("tickets", title="All RAM", profile="sh", body=f"exec {TAKE_ALL_RAM}")["id"]
    run = first_run_only(number)
    assert "Killed process" in root("dmesg").said, run
    assert (run["outcome"], run["reason_code"]) == ("lost", "out_of_memory"), run
    after = status()
    assert after["orchestrator"]["pid"] == before["orchestrator"]["pid"], after["orchestrator"]
    assert after["processes"] == before["processes"], after["processes"]


def a_check_that_loses_a_child_to_the_kernel_says_so():
    """The kernel is asked to kill, or Longwatch might shed the run first."""
    hold = "import time; held = b'x' * (300 << 20); open('held', 'w'); time.sleep(600)"
    verify = f'python3 -c "{hold}" || exit 2'  # as make does
    number = api("tickets", title="Check", profile="sh", body="true", verify=verify)["id"]
    until((PROJECT / "held").exists, "the check")
    Path("/proc/sysrq-trigger").write_text("f")
    run = first_run_only(number)
    assert "(OOM)" in run["reason"], run


def work_is_under_way_for_the_reboot():
    number, session = begin_ticket("reboot"), status()["orchestrator"]["session_id"]
    message = api("inbox", text="Water the ferns.")["id"]
    job = shlex.quote('---\nschedule: "* * * * *"\ncommand: touch tick\n---')
    user(f"mkdir -p {CONFIG.parent}/jobs && echo {job} >{CONFIG.parent}/jobs/tick.md")
    BEFORE_REBOOT.write_text(json.dumps({"ticket": number, "message": message, "session": session}))


def a_reboot_brings_everything_back_with_nobody_logged_in():
    before = json.loads(BEFORE_REBOOT.read_text())
    (PROJECT / "tick").unlink(missing_ok=True)
    (PROJECT / "go-reboot").touch()
    until(status, "the service")
    until((PROJECT / "tick").exists, "beat to start a job")
    *interrupted, last = outcomes(before["ticket"])
    assert (len(interrupted), last) == (1, "done"), api(f"tickets/{before['ticket']}")["runs"]
    assert "failed" not in interrupted, api(f"tickets/{before['ticket']}")["runs"]
    answered(before["message"])
    briefed = until(lambda: model.heard("# Brief"), "the brief")
    assert "on Friday" in briefed[0].conversation
    assert status()["orchestrator"]["session_id"] == before["session"]
    assert not root("loginctl list-sessions --no-legend").said


def no_alarm_was_false_and_no_message_was_lost():
    alerts = json.loads(user("longwatch alerts --json").stdout)
    false = [
        (one["title"], one["cause"]) for one in alerts if not re.search(TRUE_ALERTS, one["title"])
    ]
    assert not false, false
    assert [one["sent"] for one in alerts if "(OOM)" in one["title"]] == [True], alerts
    until(lambda: {one["state"] for one in api("inbox")} == {"answered"}, "every answer")
    restarts = user("systemctl --user show --value -p NRestarts longwatch").said
    assert restarts == "0", f"systemd restarted it {restarts} times"
    assert not (found := root(f"grep -rlI Traceback {HOME}/.local/state/longwatch").stdout), found


def it_starts_past_a_broken_settings_file():
    settings = CONFIG.read_text()
    CONFIG.write_text(f"{settings}\n[tickets\n")
    try:
        user("systemctl --user restart longwatch")
        answered(api("inbox", text="Prune the roses.")["id"])
        until(lambda: telegram.saying("the last settings that were good"), "the alert")
    finally:
        CONFIG.write_text(settings)


def a_service_that_cannot_start_says_why_and_comes_back():
    user("systemctl --user stop longwatch")
    with socket.create_server(("127.0.0.1", machine.WEB_PORT)):
        user("systemctl --user start --no-block longwatch")
        told = until(lambda: telegram.saying("cannot start"), "the alert")
    assert "Port 8787 is in use" in told[0], told
    until(lambda: telegram.saying(": Longwatch has started."), "the recovery")
    answered(api("inbox", text="Mow the lawn.")["id"])
    assert len(told := telegram.saying("cannot start")) == 1, told


def begin_ticket(name):
    """Its agent is in a command, which goes on until the file go-NAME is there."""
    title = f"Wait for the {name}"
    model.commands[title] = f"touch began-{name}; until [ -e go-{name} ]; do sleep 2; done"
    number = api("tickets", title=title)["id"]
    until((PROJECT / f"began-{name}").exists, "the ticket's command")
    return number


def first_run_only(number):
    run = until(lambda: [r for r in api(f"tickets/{number}")["runs"] if r["outcome"]], "its end")[0]
    api("tickets/cancel", ids=[number])
    return run


def outcomes(number):
    until(lambda: api(f"tickets/{number}")["finished_at"], "the ticket's end")
    return [run["outcome"] for run in api(f"tickets/{number}")["runs"]]


def answered(number):
    until(lambda: api(f"inbox/{number}")["state"] == "answered", f"an answer to message {number}")


def holds(check):
    name = check.__name__.replace("_", " ")
    try:
        check()
    except Exception as error:
        traceback.print_exc()
        print(root("journalctl -b -n 25 --no-hostname _UID=1000").said)
        print(f"{FAILED} {name}: {error!r}")
        return False
    print(f"ok     {name} (at {time.monotonic():.0f} s)")
    return True


def first_boot():
    """Says whether it has come as far as the reboot."""
    holds(a_failed_install_says_why_and_leaves_nothing)
    if not holds(an_ordinary_user_installs_the_service):
        return False
    holds(the_cli_passes_the_self_test)
    holds(doctor_names_the_fix_for_oomd)
    holds(a_restart_disturbs_no_agent)
    holds(the_kernel_kills_a_run_and_not_the_orchestrator)
    holds(a_check_that_loses_a_child_to_the_kernel_says_so)
    return holds(work_is_under_way_for_the_reboot)


with (
    machine.listening_on(8001, machine.Worker) as model,
    machine.listening_on(8002, Telegram) as telegram,
):
    systemd.notify("READY=1")  # users' services start only now
    root("systemctl is-system-running --wait")
    reboots = False
    if BEFORE_REBOOT.exists():
        holds(a_reboot_brings_everything_back_with_nobody_logged_in)
        holds(no_alarm_was_false_and_no_message_was_lost)
        holds(it_starts_past_a_broken_settings_file)
        holds(a_service_that_cannot_start_says_why_and_comes_back)
    else:
        reboots = first_boot()
    for text in telegram.messages:
        print(f"The user was told: {text}")
    print("Rebooting." if reboots else FINISHED)
    if reboots:
        root("systemctl reboot")
    time.sleep(3600)  # the stand-ins stay for as long as the machine does
