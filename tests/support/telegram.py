"""A stand-in for Telegram's Bot API, on loopback."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from tests.support.service import Loopback


class Telegram(Loopback):
    TOKEN = "123456:made-up-token"

    def __init__(self):
        super().__init__(_Handler)
        self.messages = []
        self.refusal = None  # a status and the fields of its answer
        self.refused = 0

    def saying(self, words):
        return [text for text in self.messages if words in text]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers.get("content-length", 0))).decode())
        text = form.get("text", [""])[0]
        if not self.path.startswith(f"/bot{Telegram.TOKEN}/"):
            self._answer(401, description="Unauthorized")
        elif self.server.refusal:
            self.server.refused += 1
            self._answer(self.server.refusal[0], **self.server.refusal[1])
        elif form["chat_id"] != ["42"]:
            self._answer(400, description="Bad Request: chat not found")
        elif len(text.encode("utf-16-le")) > 2 * 4096:
            self._answer(400, description="Bad Request: message is too long")
        elif self.path.endswith("/sendMessage"):
            self.server.messages.append(text)
            self._answer(
                200, result={"message_id": 1, "date": 1, "chat": {"id": 42, "type": "private"}}
            )
        else:
            self._answer(200, result=True)

    def _answer(self, status, **fields):
        body = json.dumps({"ok": status == 200, **fields}).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
