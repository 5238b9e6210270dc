"""The schema command: the source of a record type that reads some files."""

from pathlib import Path

from mapred.api.context import Context
from mapred.cli.looking import Input, look
from mapred.report.rows import print_escaped
from mapred.udf.functions import Driver
from mapred.udf.signatures import Signature

__all__ = ["execute", "load_driver"]

execute = look


def schema(ctx: Context, inputs: list[Path]) -> None:
    """Print a class that reads the input, with its imports.

    Args:
        inputs: files, folders, globs or URLs
    """
    print_escaped(Input(ctx, inputs).schema.text)


def load_driver(name: str) -> Driver:
    return Driver(Signature(schema, {}))
