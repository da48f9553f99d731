"""dashboard, connect, and token add, list and revoke."""

import json
import shlex
from typing import Annotated

import typer

from longwatch import runtime
from longwatch.access import tokens
from longwatch.cli import output
from longwatch.cli.output import AsJson
from longwatch.clock import spoken
from longwatch.config.queues import INTAKE
from longwatch.errors import BadInput
from longwatch.host.stack import Stack
from longwatch.remote.broker import FILES, GET_REDIS
from longwatch.store.tokens import TokenScope, Use

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Tokens for the HTTP API.")
commands.add_typer(group, name="token")

CURL = """\
curl {url}/api/v1/tickets \\
  -H 'Authorization: Bearer {token}' \\
  -H 'Idempotency-Key: {name}-1' -H 'Content-Type: application/json' \\
  -d {body}"""
CELERY = """\
from celery import Celery

URL = {url!r}
ticket = Celery(broker=URL, backend=URL).send_task(
    "tickets.submit",
    kwargs={fields},
    queue="{queue}",
).get(timeout=10)
print(ticket["id"], ticket["state"])"""


@commands.command()
def dashboard(as_json: AsJson = False) -> None:
    """Print a link that signs one browser in."""
    current = runtime.current()
    if not current.settings.web.enabled:
        raise BadInput("The dashboard is off; set web.enabled = true.")
    link = tokens.sign_in_link(current)
    if as_json:
        output.emit({"url": link})
    else:
        output.say(link)
        output.warn(f"It works once, within {spoken(tokens.LIFE[Use.LINK])}.")
    if not Stack.running(current.paths):
        output.warn(f"Longwatch is not running; start it with `{output.command('up')}`.")


@commands.command()
def connect(name: str, as_json: AsJson = False) -> None:
    """Make a submit token for another service, and print how it files a ticket."""
    current = runtime.current()
    token = tokens.add(current, name, TokenScope.SUBMIT)
    web, broker = current.settings.web, current.broker
    # In the backlog, so that trying it out spends nothing.
    fields = {"title": f"Hello from {name}", "backlog": True}
    url, body = (web.public_url or web.url).rstrip("/"), shlex.quote(json.dumps(fields))
    curl = CURL.format(url=url, token=token, name=name, body=body) if web.enabled else None
    keyed = fields | {"key": f"{name}-1"}
    celery = (
        CELERY.format(url=broker.url, fields=keyed, queue=INTAKE) if broker.url != FILES else None
    )
    if as_json:
        output.emit({"name": name, "token": token, "url": url, "curl": curl, "celery": celery})
        return
    output.say(f"The token of {name}, shown only now:\n\n{token}\n")
    output.say("Over HTTP:\n", colour="cyan")
    output.say(curl or "Set web.enabled = true for that.")
    output.say("\nWith Celery, which needs no token, but must reach the broker:\n", colour="cyan")
    output.say(celery or f"For that, {GET_REDIS}.")
    output.say("\nLeave out `backlog` to have a ticket run. A repeated key adds nothing.", dim=True)


@group.command()
def add(
    name: str,
    scope: Annotated[
        list[TokenScope],
        typer.Option(
            help="read sees all; submit instructs agents, and sees what it filed; admin can run "
            "anything. Repeat it for several."
        ),
    ],
    as_json: AsJson = False,
) -> None:
    """Make a token. It is shown only now."""
    token = tokens.add(runtime.current(), name, *scope)
    scopes = tokens.in_order(scope)
    made = {"name": name, "scope": " ".join(scopes), "scopes": scopes, "token": token}
    if as_json:
        output.emit(made)
    else:
        output.say(token)


@group.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, and the browsers that are signed in."""
    with runtime.current().board.read() as db:
        found = tokens.listed(db)
    rows = [
        (
            t["name"],
            t["scope"],
            output.ago(t["created_at"]),
            output.day(t["used_at"]) if t["used_at"] else "never",
        )
        for t in found
    ]
    if as_json:
        output.emit(found)
    elif rows:
        output.table(("NAME", "SCOPE", "AGE", "LAST USED"), rows)
    else:
        output.say("No tokens; `longwatch token add` makes one.")


@group.command()
def revoke(name: str, as_json: AsJson = False) -> None:
    """End a token at once. Revoking `dashboard` signs every browser out."""
    tokens.revoke(runtime.current(), name)
    if as_json:
        output.emit({"name": name, "revoked": True})
    else:
        output.say(f"{name} is revoked.")
