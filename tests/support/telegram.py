"""A stand-in for Telegram's Bot API, on loopback."""

import contextlib
import json
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from longwatch.clock import wait_for
from tests.support.service import Loopback


class Telegram(Loopback):
    TOKEN = "123456:made-up-token"

    def __init__(self):
        super().__init__(_Handler)
        self.messages = []
        self.calls = []  # each method that succeeded, with its fields
        self.refusal = None  # a status and the fields of its answer
        self.refuses = lambda method: True
        self.refused = 0
        self.updates = []
        self.confirmed = 0  # so many of the updates

    def saying(self, words):
        return [text for text in self.messages if words in text]

    def called(self, method):
        return [fields for name, fields in list(self.calls) if name == method]

    def write(self, text, *, chat=42, age=0, **more):
        self._add(message=_message(chat, age) | {"text": text, **more})

    def press(self, data, *, chat=42):
        person = {"id": chat, "is_bot": False, "first_name": "test"}
        query = {"id": "1", "from": person, "chat_instance": "1", "data": data}
        self._add(callback_query=query | {"message": _message(chat)})

    def _add(self, **update):
        self.updates.append({"update_id": len(self.updates), **update})


def _message(chat, age=0):
    return {
        "message_id": 1,
        "date": int(time.time() - age),
        "chat": {"id": chat, "type": "private"},
    }


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("content-length", 0))).decode()))
        server, method, text = self.server, self.path.rpartition("/")[2], form.get("text", "")
        if not self.path.startswith(f"/bot{Telegram.TOKEN}/"):
            self._answer(401, description="Unauthorized")
        elif server.refusal and server.refuses(method):
            server.refused += 1
            self._answer(server.refusal[0], **server.refusal[1])
        elif form.get("chat_id", "42") != "42":
            self._answer(400, description="Bad Request: chat not found")
        elif len(text.encode("utf-16-le")) > 2 * 4096:
            self._answer(400, description="Bad Request: message is too long")
        else:
            server.calls.append((method, form))
            self._answer(200, result=self._result(method, form))

    def _result(self, method, form):
        server = self.server
        if method == "getUpdates":
            server.confirmed = max(server.confirmed, int(form.get("offset", 0)))
            return wait_for(lambda: server.updates[server.confirmed :], 1)
        if method == "getMe":
            return {"id": 123456, "is_bot": True, "first_name": "test", "username": "A_bot"}
        if method == "sendMessage":
            server.messages.append(form["text"])
            return _message(42)
        return True

    def _answer(self, status, **fields):
        body = json.dumps({"ok": status == 200, **fields}).encode()
        with contextlib.suppress(ConnectionError):  # a poller may have been stopped meanwhile
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
