"""Folders as Hive lays out a table, and as Spark, DuckDB and Polars do after it: `year=2024/city=Oslo/`."""

import fnmatch
import glob
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from mapred.errors import BadValue, JobError
from mapred.io.options import ReadOptions
from mapred.types.fields import Field, Header
from mapred.types.nested import OptionalType

_NULL = "__HIVE_DEFAULT_PARTITION__"
_SPECIAL = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_SIDE_FILE = re.compile(r"_(temporary|SUCCESS|metadata|common_metadata|started_.*|committed_.*)")
_DELETED_ROWS = "table, whose files may hold deleted rows"
_ICEBERG_LOG = "*.metadata.json*"
_TABLE_LOGS = {
    "_delta_log": f"a Delta Lake {_DELETED_ROWS}",
    ".hoodie": f"a Hudi {_DELETED_ROWS}",
    "_spark_metadata": "the output of a Spark stream, where only _spark_metadata says which files count",
}


def is_side_file(name: str) -> bool:
    """What a job leaves beside a table's data. Any other name that starts with an underscore is data."""
    return bool(_SIDE_FILE.fullmatch(name))


def is_partition(name: str) -> bool:
    return "=" in name[1:]


def partition_name(field: str, value: str | None) -> str:
    """The folder for the rows with this text in a field."""
    text = _NULL if value is None else f"%5F{value[1:]}" if value == _NULL else _escaped(value)
    return f"{re.sub(r'^[.]', '%2E', _escaped(field))}={text}"  # With a dot first, it would be hidden.


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"%{ord(found[0]):02X}", text)


def with_path_values(fields: list[Field], path: str, options: ReadOptions, named: Collection[str]) -> list[Field]:
    """The fields, with the values that the folders above a file give them. The innermost counts.

    `named` holds what `named_paths` gives for the input.
    """
    if "=" not in path:
        return fields
    is_inside = False
    for folder in reversed(PurePath(path).parents):
        if is_partition(folder.name):
            name, _, text = folder.name.partition("=")
            header = Header([unquote(name)])
            outer = "" if is_inside else folder.name
            fields = [
                field._replace(from_path=cache(partial(_value, field, text, path, options)), outer_folder=outer)
                if header.position(field.name) is not None
                else field
                for field in fields
            ]
        is_inside |= str(folder) in named
    return fields


def partition_values(path: str, named: Collection[str]) -> dict[str, str | None]:
    """The text of each `name=value` folder above a file, as far as those are inside what the user has named."""
    values: dict[str, str | None] = {}
    is_inside = False
    for folder in reversed(PurePath(path).parents):
        if is_inside and is_partition(folder.name):
            name, _, text = folder.name.partition("=")
            values[unquote(name)] = None if text == _NULL else unquote(text, errors="replace")
        is_inside |= str(folder) in named
    return values


def named_paths(names: Iterable[str]) -> frozenset[str]:
    """The paths that the names of an input spell out. For a glob, that is the folder in which its pattern starts."""
    literal = (
        takewhile(lambda part: glob.escape(part) == part or part.startswith("***"), PurePath(name).parts)
        for name in names
    )
    return frozenset(str(PurePath(*parts)) for parts in literal)


def _value(field: Field, text: str, path: str, options: ReadOptions) -> Any:
    """It is asked for only if the file has no such column. No record is at fault, so an error cannot be skipped."""
    from mapred.io.csv.cells import parser

    datatype = field.datatype
    if text == _NULL and isinstance(datatype, OptionalType):
        return None
    try:
        if text == _NULL:
            raise datatype.null_error()
        return parser(datatype, replace(options, decimal=".", sep=None))(unquote(text, errors="surrogateescape"))
    except BadValue as error:
        raise JobError(f"{path}: in the folder name that gives {field.name!r}, {error}", where=path) from None


def require_no_table_log(folder: str) -> None:
    """Refuse a table whose log says which of its files count, and which of their rows."""
    folders = [name for name in _TABLE_LOGS if os.path.isdir(os.path.join(folder, name))]
    require_no_log_among(folder, folders, glob.glob(f"metadata/{_ICEBERG_LOG}", root_dir=folder))


def require_no_log_among(folder: str, folders: Collection[str], metadata: Iterable[str]) -> None:
    """Do the same, given the names of the folders inside, and of the files in the one that is called `metadata`."""
    kind = next((kind for name, kind in _TABLE_LOGS.items() if name in folders), None)
    if kind or fnmatch.filter(metadata, _ICEBERG_LOG):
        remedy = "export it to plain Parquet, or name the files to read one by one"
        raise JobError(f"{folder}: is {kind or f'an Iceberg {_DELETED_ROWS}'}; {remedy}", where=folder)


def with_tables(folders: Iterable[str]) -> list[str]:
    """These folders, and the tables that they may be the partitions or the data of."""
    found: dict[str, None] = {}
    for folder in map(os.path.abspath, dict.fromkeys(folders)):
        while folder not in found:
            found[folder] = None
            above, name = os.path.split(folder)
            folder = above if is_partition(name) or name == "data" else folder
    return list(map(os.path.relpath, found))
