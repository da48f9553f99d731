"""Fills a visit with what tmux, the hooks and the CLI's own files say."""

from datetime import timedelta

from longwatch.claude import spool, transcript
from longwatch.claude.screen import Screen, View
from longwatch.host import files
from longwatch.host.processes import Process
from longwatch.orchestrator import launch
from longwatch.orchestrator.visit import Visit
from longwatch.store.orchestrator import State

WITNESSES_DUE = timedelta(seconds=5)  # after this, go by the screen alone
START_DUE = timedelta(seconds=20)  # after this, a start-up screen is taken to want a person


def state_of(said: str | None, screen: Screen, *, ready: bool, age: timedelta) -> State:
    """``said`` is the CLI's own word. The screen is a second witness, and the fallback."""
    if said == "waiting" or screen.view is View.DIALOG:
        return State.WAITING
    if not ready:
        return State.WAITING if age > START_DUE else State.STARTING
    return State.BUSY if said == "busy" or screen.working else State.IDLE


def look(visit: Visit) -> None:
    runtime, row = visit.runtime, visit.row
    visit.panes = runtime.tmux.panes()
    _find_pane(visit)
    visit.events = [event for event in visit.events if event.get("launch") == row.launch]
    for event in visit.events:
        row.hook_state = spool.state_after(event, row.hook_state)
        row.session_id = event.get("session_id") or row.session_id
    visit.agent = _find_agent(visit)
    if visit.agent and visit.pane:
        row.host, row.tmux_socket, row.pane = runtime.host, str(runtime.tmux.socket), visit.pane.id
        row.process, row.server = str(visit.agent), _named(Process.find(visit.pane.server_pid))
        _read_state(visit, visit.agent)
    visit.transcript = runtime.claude.transcript(row.session_id)


def measure_context(visit: Visit) -> None:
    path, size = visit.transcript, files.size(visit.transcript)
    if size != visit.row.transcript_size:
        visit.row.transcript_size = size
        visit.row.context_tokens = transcript.context_tokens(path) if path else None


def _find_pane(visit: Visit) -> None:
    row = visit.row
    ours = [(name, p) for p in visit.panes if (name := launch.name_in(visit.runtime, p.command))]
    ours.sort(key=lambda found: (found[1].dead, found[0] != row.launch))
    if ours:
        name, visit.pane = ours[0]
        if name != row.launch and not visit.pane.dead and not row.process:
            # Ours, though the board does not know it: the board is new, or was restored.
            row.launch, row.launched_at, row.ready, row.hook_state = name, visit.now, False, None


def _find_agent(visit: Visit) -> Process | None:
    pane, row, claude = visit.pane, visit.row, visit.runtime.claude
    if not pane or pane.dead or launch.name_in(visit.runtime, pane.command) != row.launch:
        return None
    known = Process.if_alive(row.process)
    if row.process and not known:
        return None  # the pane may live on, in the shell of a wrapper
    if known and claude.self_report(known):
        return known
    root = Process.find(pane.pid)
    return root and next(filter(claude.self_report, [root, *root.descendants()]), known or root)


def _read_state(visit: Visit, agent: Process) -> None:
    row, screen = visit.row, visit.read_screen()
    report = visit.runtime.claude.self_report(agent)
    said, age = report.get("status") or row.hook_state, visit.since(row.launched_at)
    if row.hook_state is None:
        row.session_id = report.get("sessionId") or row.session_id
    # Typing before the box is drawn can split a paste in two.
    row.ready = row.ready or (screen.view is View.PROMPT and (bool(said) or age > WITNESSES_DUE))

    state = state_of(said, screen, ready=row.ready, age=age)
    waiting = state is State.WAITING
    visit.become(state, _waits_for(report.get("waitingFor"), visit) if waiting else None)
    row.screen = screen.excerpt() if waiting else None
    if state is State.STARTING:
        visit.look_again(0.03 if age < WITNESSES_DUE else 0.5)
    elif visit.events and said != row.hook_state:
        visit.look_again(0.05)  # its file trails its hooks


def _waits_for(said: str | None, visit: Visit) -> str:
    if visit.row.ready:
        return {"permission prompt": "a permission", "input needed": "an answer"}.get(
            said or "", "a dialog to be closed"
        )
    for words, need in (
        ("trust", f"you to trust {visit.runtime.workdir}"),
        ("api key", "you to accept the API key"),
        ("bypass permissions", "you to accept the warning about bypassing permissions"),
    ):
        if words in visit.screen.text.lower():
            return need
    return "you to log in, or to finish its start-up"


def _named(process: Process | None) -> str | None:
    return str(process) if process else None
