"""A node's log: one line for each event, as text or as JSON."""

import contextlib
import enum
import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from raftcast.cli.output import printable, say_stderr
from raftcast.core.errors import FatalError, RaftcastError


class LogFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


class _OneLineFormatter(logging.Formatter):
    def __init__(self, node: str, log_format: LogFormat) -> None:
        super().__init__()
        self._node, self._log_format = node, log_format

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        time, level = time.replace("+00:00", "Z"), record.levelname
        message = super().format(record)  # With its traceback, if it has one.
        if self._log_format is LogFormat.JSON:
            line = {"time": time, "level": level, "node": self._node, "message": message}
            return json.dumps(line | ({"audit": record.audit} if hasattr(record, "audit") else {}))
        return printable(f"{time} {level} {self._node}: {message}".replace("\n", "\\n"))


def start_logging(node: str, log_format: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLineFormatter(node, log_format))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


@contextlib.contextmanager
def failures_logged(log_format: LogFormat) -> Iterator[None]:
    """Exit with one line. With JSON logs it is JSON too, so that log collectors get it."""
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except (FatalError, RaftcastError, OSError) as error:
        if log_format is LogFormat.JSON:
            logging.critical("cannot start: %s", error)
        else:
            code = f" [{error.code}]" if isinstance(error, RaftcastError) else ""
            say_stderr(f"error: {error}{code}")
        raise SystemExit(1) from None
