"""The service's log: a JSON object a line, or plain lines on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

log = logging.getLogger("streamocr")


def event(message: str, level: int = logging.INFO, /, **fields: Any) -> None:
    log.log(level, message, extra={"fields": fields})


def show_log() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    """JSON's escapes also keep a file's name from forging a line or steering a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if not sys.stderr.isatty():
            return json.dumps({"time": time, "level": level, "message": message} | fields)
        details = (f"{key}={json.dumps(value)}" for key, value in fields.items())
        return " ".join((time, level, json.dumps(message)[1:-1], *details))
