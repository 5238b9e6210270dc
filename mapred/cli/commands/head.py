"""The head command: the first rows of files whose record type nobody has declared."""

from pathlib import Path

from mapred.api.context import Context
from mapred.api.usage import require_count
from mapred.cli.looking import Input, look
from mapred.report.rows import as_table, print_escaped
from mapred.udf.functions import Driver
from mapred.udf.signatures import Signature

__all__ = ["execute", "load_driver"]

execute = look


def head(ctx: Context, inputs: list[Path], *, rows: int = 10) -> None:
    """Print the first rows of the input as a table.

    Args:
        inputs: files, folders, globs or URLs
        rows: how many to print
    """
    count = require_count(rows, "--rows")
    datatype, first_rows = Input(ctx, inputs, least_rows=count).first_rows(count)
    print_escaped(as_table(datatype, first_rows))


def load_driver(name: str) -> Driver:
    return Driver(Signature(head, {}))
