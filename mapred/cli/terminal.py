"""Whether standard error reaches a terminal, and how wide that is."""

import os

from mapred.comm.launchers import launched

WIDTH_VARIABLE = "_MAPRED_COLUMNS"
"""A rank's standard error is never a terminal, so -n tells the ranks the width of its own."""


def terminal_width() -> int:
    """Give the terminal's number of columns, or 0 if there is no terminal."""
    if launched():
        return int(os.environ.get(WIDTH_VARIABLE, 0))
    if not os.isatty(2):
        return 0
    return os.get_terminal_size(2).columns or 80
