"""Kombu's file transport, changed so that a reader cannot take a half-written message."""

import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps

from longwatch.host import files


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        name = f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg"
        files.write(Path(self.data_folder_out, name), dumps(payload))


class Transport(filesystem.Transport):
    Channel = Channel
