"""The logger for warnings, progress and the summary. Each of its records is one line that is safe on a terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mapred.errors import printable


def _escape(record: logging.LogRecord) -> bool:
    record.msg = printable(record.getMessage())
    record.args = ()
    return True


def _is_news(record: logging.LogRecord) -> bool:
    """Let a warning through once. It goes by its text, or by the `about` among its extras."""
    if record.levelno != logging.WARNING:
        return True
    about = getattr(record, "about", record.msg)
    is_news = about not in _warned
    _warned.add(about)
    return is_news


def forget_warnings() -> None:
    """Let each warning through once more, as a new job starts."""
    _warned.clear()


@contextmanager
def without_warnings() -> Iterator[None]:
    """Log nothing below an error in a block, whose work is only a trial."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


_warned: set[str] = set()
log = logging.getLogger("mapred")
log.addFilter(_escape)
log.addFilter(_is_news)
