"""Calls the URLs that the user has configured. Each returns what went wrong, or None."""

import hashlib
import hmac
import logging
from urllib.parse import urlsplit

TIMEOUT = 10


def get(url: str) -> str | None:
    return _call("GET", url, b"", {})


def post(url: str, body: bytes, *, secret: str | None) -> str | None:
    # Not a number from the board: after a restore it would count again, and look like a repeat.
    delivery = hashlib.sha256(body).hexdigest()[:32]
    headers = {"Content-Type": "application/json", "X-Longwatch-Delivery": delivery}
    if secret:
        digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        headers["X-Longwatch-Signature"] = f"sha256={digest}"
    return _call("POST", url, body, headers)


def shown(url: str) -> str:
    """Without the password and the query, where secrets are put."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _call(method: str, url: str, body: bytes, headers: dict[str, str]) -> str | None:
    import httpx

    logging.getLogger("httpx").setLevel(logging.CRITICAL)  # it logs the whole URL
    try:
        # Streamed, so that the answer's body is never read.
        with httpx.stream(
            method, url, content=body, headers=headers, timeout=TIMEOUT, follow_redirects=not body
        ) as answer:
            return None if answer.is_success else f"it answered {answer.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return str(error) or type(error).__name__
