"""Sends plain text to one Telegram chat. The token appears in no error and no log."""

import logging
import re
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from longwatch.config.settings import Telegram
from longwatch.config.text import read_text
from longwatch.errors import LongwatchError

if TYPE_CHECKING:
    from telegram import Bot

# Telegram counts 4,096 UTF-16 units.
LIMIT = 4096
TOKEN = re.compile(r"\d+:[\w-]+", re.ASCII)


class NotSent(LongwatchError):
    def __init__(self, reason: str, retry_after: timedelta | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def length(text: str) -> int:
    return len(text.encode("utf-16-le", errors="replace")) // 2


@dataclass(frozen=True)
class Chat:
    settings: Telegram

    def token(self) -> str:
        path = self.settings.token_file
        try:
            token = read_text(path).strip() if path else ""
        except LongwatchError as error:
            raise NotSent(f"{str(error).rstrip('.')}; set telegram.token_file.") from None
        if not TOKEN.fullmatch(token):
            raise NotSent(f"{path} does not hold a bot token; put in only what BotFather gave you.")
        return token

    def send(self, text: str) -> None:
        chat = self.settings.chat_id or ""
        self._call(lambda bot: bot.send_message(chat, text, disable_web_page_preview=True))

    def check(self) -> None:
        """Raise unless the token is good and the bot can see the chat. No message is left."""
        self._call(lambda bot: bot.send_chat_action(self.settings.chat_id or "", "typing"))

    def _call(self, method: "Callable[[Bot], Awaitable[object]]") -> None:
        import asyncio

        from telegram import error

        token = self.token()
        for library in ("httpx", "telegram"):  # both log the URL, and the token is in it
            logging.getLogger(library).setLevel(logging.CRITICAL)
        # The type of retry_after is changing, and we take both.
        warnings.filterwarnings("ignore", message=".*`retry_after`")
        try:
            asyncio.run(self._connected(token, method))
        except error.RetryAfter as limit:
            wait = limit.retry_after
            delay = wait if isinstance(wait, timedelta) else timedelta(seconds=wait)
            raise NotSent("Telegram asked us to slow down.", delay) from None
        except error.InvalidToken:
            raise NotSent(
                f"Telegram refused the token in {self.settings.token_file}; "
                "ask BotFather for the current one."
            ) from None
        except (error.BadRequest, error.Forbidden) as refusal:
            raise NotSent(
                f"Telegram refused chat {self.settings.chat_id} ({refusal.message}); "
                "check telegram.chat_id, and write to the bot once."
            ) from None
        except error.TelegramError as failure:
            cause = failure.message.replace(token, "***")
            raise NotSent(f"Telegram cannot be reached ({cause}); check the network.") from None

    async def _connected(self, token: str, method: "Callable[[Bot], Awaitable[object]]") -> None:
        from telegram import Bot
        from telegram.request import HTTPXRequest

        # A new client each time: one that is kept across event loops fails every second call.
        async with HTTPXRequest(read_timeout=15) as request:
            url = f"{self.settings.api_url.rstrip('/')}/bot"
            await method(Bot(token, base_url=url, request=request, get_updates_request=request))
