"""init: the guided first set-up. Nothing is written until every answer is good."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, get_args

import typer

from longwatch import runtime
from longwatch.claude import permissions, transcript
from longwatch.cli import inputs, output
from longwatch.cli.output import AsJson, command
from longwatch.config import edit
from longwatch.config.load import suggest
from longwatch.config.settings import Autonomy
from longwatch.errors import BadInput, LongwatchError
from longwatch.host import files
from longwatch.host.stack import Stack
from longwatch.orchestrator import pane
from longwatch.remote import telegram
from longwatch.runtime import Runtime
from longwatch.workers import preflight

commands = typer.Typer()

LEVELS = """
How much may agents do without asking?
  edit     change files in the project
  develop  also use local git and run tests and builds, which can run any code in the project
  full     anything at all: only for a machine that you can afford to lose"""
BOT = """
Alerts can reach your phone through Telegram. Make a bot with @BotFather and write to it once;
your chat id is what @userinfobot answers."""
COMMANDS = "Should the bot also take commands? No other program can then read it"


@commands.command()
def init(
    workdir: Annotated[
        str | None, typer.Option(metavar="DIR", help="The project that the orchestrator works in.")
    ] = None,
    autonomy: Annotated[
        str | None, typer.Option(metavar="edit|develop|full", help="What agents may do unasked.")
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="SESSION_ID", help="Take over a stopped conversation.")
    ] = None,
    telegram_token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file that holds the bot's token.")
    ] = None,
    telegram_chat_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The chat that alerts go to.")
    ] = None,
    telegram_commands: Annotated[
        bool | None, typer.Option(help="Let the bot take commands, chat and answers.")
    ] = None,
    no_telegram: Annotated[bool, typer.Option("--no-telegram", help="Skip Telegram.")] = False,
    example: Annotated[
        list[str] | None,
        typer.Option(metavar="JOB", help="Add nightly-audit, docs-check, health or git-sync."),
    ] = None,
    no_login: Annotated[bool, typer.Option("--no-login", help="Do not open Claude Code.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Set Longwatch up. It can be run again to change an answer."""
    from longwatch.jobs import importing

    old, asking = runtime.current(), sys.stdin.isatty() and not (yes or as_json)
    old.claude.program()
    began_in = _conversation(old, resume) if resume else None
    changes = {
        "orchestrator.workdir": str(_workdir(old, workdir, began_in, asking=asking)),
        "agent.autonomy": _autonomy(old, autonomy, asking=asking),
    }
    typed_token = None
    if telegram_token_file:
        changes["telegram.token_file"] = str(inputs.expanded(telegram_token_file).resolve())
    if telegram_chat_id:
        changes["telegram.chat_id"] = telegram_chat_id
    if asking and not (no_telegram or telegram_token_file or telegram_chat_id):
        typed_token = _ask_for_telegram(old, changes)

    if telegram_commands is None and typed_token:
        telegram_commands = typer.confirm(COMMANDS, default=False)
    switches = {} if telegram_commands is None else {"telegram.commands": telegram_commands}

    examples = _examples(old, example or [], asking=asking)

    text, settings = edit.changed(old.paths.config, changes | switches)
    new = Runtime(old.paths, settings)
    preflight.autonomy(new)
    if telegram_token_file and new.telegram:
        new.telegram.token()
    if resume:
        pane.take_over(new, resume)
    _save(old, new, text, typed_token, wants_commands=bool(telegram_commands))
    for name in examples:
        importing.add_example(new, name)

    if asking and not no_login and _what_is_missing(new):
        _open_claude(new)
    _conclude(new, test_alert=not no_telegram, as_json=as_json)


def _conversation(current: Runtime, session_id: str) -> Path | None:
    """The folder that a stopped conversation was held in."""
    found = re.fullmatch(r"[0-9a-f-]{36}", session_id) and current.claude.transcript(session_id)
    if not found:
        raise BadInput(
            f"There is no conversation {session_id}; /status in Claude Code shows its id."
        )
    if process := current.claude.process_in(session_id):
        raise LongwatchError(f"That conversation is open in process {process.pid}; /exit it first.")
    return transcript.folder_of(found)


def _workdir(current: Runtime, given: str | None, began_in: Path | None, *, asking: bool) -> Path:
    default = began_in or current.settings.orchestrator.workdir
    while True:
        answer = given or str(default or (Path.cwd() if asking else current.workdir))
        if asking and not given:
            answer = typer.prompt("Which project should the orchestrator work in?", default=answer)
        folder = inputs.expanded(Path(answer.strip())).resolve()
        if folder.is_dir():
            return folder
        problem = f"The folder {folder} does not exist; create it, or name another."
        if given or not asking:
            raise BadInput(problem)
        output.aside(problem)


def _autonomy(current: Runtime, given: str | None, *, asking: bool) -> str:
    levels, default = get_args(Autonomy), current.settings.agent.autonomy
    if asking and not given:
        output.say(LEVELS)
    while True:
        answer = given or (typer.prompt("Level", default=default) if asking else default)
        if (level := str(answer).strip().lower()) in levels:
            return level
        problem = f"There is no autonomy level {answer!r}; {suggest(level, levels)}"
        if given:
            raise BadInput(problem)
        output.aside(problem)


def _ask_for_telegram(current: Runtime, changes: dict[str, str]) -> str | None:
    output.say(BOT)
    question = "Change the Telegram settings?" if current.telegram else "Set up Telegram now?"
    if not typer.confirm(question, default=not current.telegram):
        return None
    while not telegram.TOKEN.fullmatch(token := typer.prompt("Bot token", hide_input=True).strip()):
        output.aside("A token looks like 123456:ABC-def; paste it again.")
    changes["telegram.token_file"] = str(current.paths.config_dir / "telegram-token")
    changes["telegram.chat_id"] = typer.prompt("Chat id").strip()
    return str(token)


def _save(
    old: Runtime, new: Runtime, text: str, token: str | None, *, wants_commands: bool
) -> None:
    old.paths.config_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if token and (file := new.settings.telegram.token_file):
        files.write(file, token + "\n")
    files.write(old.paths.config.resolve(), text)
    if wants_commands and _bot_is_taken(old, new):
        text, _ = edit.changed(old.paths.config, {"telegram.commands": False})
        files.write(old.paths.config.resolve(), text)
        output.aside(f"Another program reads this bot, so it only sends. {telegram.SECOND_BOT}")


def _bot_is_taken(old: Runtime, new: Runtime) -> bool:
    """Claude's own Telegram plugin reads its bot only while a session is open."""
    chat, stack = telegram.Chat(new.settings.telegram), Stack.running(old.paths)
    if stack and "bot" in stack.pids:
        return False  # we would meet, and stop, our own reader
    try:
        plugins = files.tail(new.claude.config_dir / "channels" / "telegram" / ".env", 10_000)
        return chat.token() in plugins or chat.is_polled_elsewhere()
    except telegram.NotSent:
        return False  # the test alert will say what is wrong


def _examples(current: Runtime, given: list[str], *, asking: bool) -> list[str]:
    from longwatch.jobs import frontmatter, importing

    for name in given:
        importing.check_example(name)
    if given or not asking or not typer.confirm("\nChoose from some example jobs?", default=False):
        return given
    output.say(f"Each is a file in {current.jobs_dir}, for you to change.")
    offered = {
        n: frontmatter.read(text, n).fields["description"]
        for n, text in importing.examples().items()
    }
    return [name for name, what in offered.items() if typer.confirm(f"  {name}: {what}?")]


def _what_is_missing(current: Runtime) -> list[str]:
    steps = {
        "log in": current.claude.login().get("loggedIn"),
        f"trust {current.workdir}": current.claude.trusts(current.workdir),
    }
    return [step for step, done in steps.items() if not done]


def _open_claude(current: Runtime) -> None:
    """In the agents' own environment, so that what works here works for them."""
    steps = " and ".join(_what_is_missing(current))
    output.say(f"\nClaude Code opens next, for you to {steps}. Then type /exit to come back.")
    if typer.confirm("Open it now?", default=True):
        env = {"TERM": os.environ.get("TERM", "xterm")} | current.agent_env
        mode = ["--permission-mode", permissions.mode(current.settings.agent.autonomy)]
        previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is meant for it
        subprocess.run([*current.claude.program(), *mode], cwd=current.workdir, env=env)
        signal.signal(signal.SIGINT, previous)


def _conclude(current: Runtime, *, test_alert: bool, as_json: bool) -> None:
    missing, sent, problem = _what_is_missing(current), False, None
    if test_alert and (chat := current.telegram):
        try:
            chat.send(f"Longwatch on {current.host}\nThis is a test alert. Real ones come here.")
            sent = True
        except telegram.NotSent as error:
            problem = LongwatchError(f"The settings are saved, but no test alert went out. {error}")
    done = {
        "config": str(current.paths.config),
        "workdir": str(current.workdir),
        "autonomy": current.settings.agent.autonomy,
        "test_alert_sent": sent,
        "still_to_do": missing,
    }
    if as_json:
        output.emit(done)
    else:
        output.say()
        labelled = zip(("Settings", "Folder", "Autonomy"), done.values(), strict=False)
        output.facts([*labelled, ("Telegram", "a test alert was sent" if sent else None)])
        restart = f"`{command('down --all')}`, then " * bool(Stack.running(current.paths))
        finish = f", then `{command('attach')}` to {' and '.join(missing)}" if missing else ""
        output.say(f"\nNext: {restart}`{command('up --detach')}`{finish}.")
    if problem:
        raise problem
