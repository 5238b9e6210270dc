"""The logger for warnings, progress and the summary. Each of its records is one line that is safe on a terminal."""

import logging

from mapred.errors import printable


def _escape(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


log = logging.getLogger("mapred")
log.addFilter(_escape)
