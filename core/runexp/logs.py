"""Log messages, which go to standard error through the `runexp` logger."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("runexp")


class NoteFormatter(logging.Formatter):
    """Formats the bare message, with the prefix "warning:" for a warning."""

    def format(self, record: logging.LogRecord) -> str:
        return f"{'warning: ' if record.levelno == logging.WARNING else ''}{record.getMessage()}"


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since notebooks and test runners replace the stream.
        print(self.format(record), file=sys.stderr, flush=True)


def show_notes() -> None:
    """Log to standard error, unless the program has configured the `runexp` logger itself."""
    if not log.handlers and log.level == logging.NOTSET:
        handler = _StandardError()
        handler.setFormatter(NoteFormatter())
        log.addHandler(handler)
        log.setLevel(logging.INFO)


@contextmanager
def quiet() -> Iterator[None]:
    """Suppress log messages, for repeated work whose messages the user has already seen."""

    def hide(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(hide)
    try:
        yield
    finally:
        log.removeFilter(hide)
