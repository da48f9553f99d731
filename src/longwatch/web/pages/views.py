"""Renders templates. They escape everything, and the browser may load nothing from outside."""

import json
import re
import uuid
from datetime import datetime, timedelta
from pathlib import Path

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from longwatch.clock import spoken, utcnow
from longwatch.config.units import spoken_size
from longwatch.runtime import Runtime
from longwatch.scrub import scrub
from longwatch.web.pages.marking import is_anchored, loses, marked

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

# Without links and images, by which a text could send its reader, or their data, elsewhere.
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
_MARKDOWN.disable(["link", "image", "autolink", "reference"])
_CODE = re.compile(r"```[\w-]*\n(.*?)\n?```|`([^`\n]+)`", re.DOTALL)
_RULE = re.compile(r"([─╌━]{40})[─╌━]+")


def page(request: Request, name: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    runtime: Runtime = request.app.state.runtime

    def when(moment: datetime | str, shape: str = "%d %b %Y %H:%M") -> str:
        return _moment(moment).astimezone(runtime.settings.timezone).strftime(shape)

    html = _TEMPLATES.get_template(f"{name}.html").render(
        path=request.url.path,
        query=request.url.query,
        host=runtime.host,
        when=when,
        unapplied=runtime.unapplied,
        **values,
    )
    return HTMLResponse(html.encode(errors="replace"), status, HEADERS)


def _moment(given: datetime | str) -> datetime:
    return datetime.fromisoformat(given) if isinstance(given, str) else given


def _ago(moment: datetime | str) -> str:
    span = utcnow() - _moment(moment)
    return f"{spoken(span).split()[0]} ago" if span > timedelta(minutes=1) else "just now"


def with_code(text: str) -> Markup:
    """What stands in backticks is set as code, and all else stays as it was written."""
    return Markup(
        _CODE.sub(lambda found: f"<code>{found[1] or found[2] or ''}</code>", escape(text))
    )


def _folded(text: str, lines: int, characters: int) -> tuple[str, str]:
    """Its beginning, and the rest if there is enough of that to be worth a fold."""
    head = "\n".join(text.split("\n")[:lines])
    if len(head) > characters:
        head = head[:characters].rpartition(" ")[0] or head[:characters]
    rest = text[len(head) :].strip()
    return (head, rest) if len(rest) > characters / 3 else (text, "")


def _for_a_narrow_page(screen: str) -> str:
    """Few fonts have the CLI's arrow, and its rules would wrap."""
    return _RULE.sub(r"\1", screen).replace("⏵", ">")


_TEMPLATES = Environment(
    loader=PackageLoader("longwatch.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "code": with_code,
    "commas": "{:,}".format,
    "dollars": "${:,.2f}".format,
    "folded": _folded,
    "folder": lambda path: Path(path).name,
    "json": lambda value: json.dumps(value, ensure_ascii=False, indent=2),
    "loses": loses,
    "markdown": lambda text: Markup(_MARKDOWN.render(text)),
    "marked": marked,
    "screen": _for_a_narrow_page,
    "scrub": scrub,
    "seconds": lambda seconds: spoken(timedelta(seconds=seconds)),
    "size": spoken_size,
}
_TEMPLATES.tests["anchored"] = is_anchored
_TEMPLATES.globals["new_key"] = lambda: uuid.uuid4().hex
