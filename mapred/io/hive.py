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
    """Tell whether a name is that of a file that jobs leave beside a table's data, such as _SUCCESS.

    Any other name that starts with an underscore is data.
    """
    return bool(_SIDE_FILE.fullmatch(name))


def is_partition(name: str) -> bool:
    """Tell whether a folder's name has the form `name=value`."""
    return "=" in name[1:]


def partition_name(field: str, value: str | None) -> str:
    """Give the name of the folder for the rows that have this text, or None, in a field."""
    if value is None:
        text = _NULL
    elif value == _NULL:  # With its first underscore escaped, this text does not read back as None.
        text = f"%5F{value[1:]}"
    else:
        text = _escaped(value)
    name = re.sub(r"^[.]", "%2E", _escaped(field))  # With a dot first, the folder would be hidden.
    return f"{name}={text}"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"%{ord(found[0]):02X}", text)


def with_path_values(fields: list[Field], path: str, options: ReadOptions, named: Collection[str]) -> list[Field]:
    """Give the fields with the values of the `name=value` folders above a file. The innermost folder counts.

    `named` holds what `named_paths` gives for the input.
    """
    if "=" not in path:
        return fields

    fields = list(fields)
    is_inside = False  # Whether the folder lies below a path that the user has named.
    for folder in reversed(PurePath(path).parents):
        if is_partition(folder.name):
            name, _, text = folder.name.partition("=")
            header = Header([unquote(name)])
            outer_folder = "" if is_inside else folder.name
            for index, field in enumerate(fields):
                if header.position(field.name) is not None:
                    from_path = cache(partial(_folder_value, field, text, path, options))
                    fields[index] = field._replace(from_path=from_path, outer_folder=outer_folder)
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
    return frozenset(str(PurePath(*takewhile(_is_literal, PurePath(name).parts))) for name in names)


def _is_literal(part: str) -> bool:
    """Tell whether a part of a path is no glob pattern. The stars that hide a URL's secrets are no pattern."""
    return glob.escape(part) == part or part.startswith("***")


def _folder_value(field: Field, text: str, path: str, options: ReadOptions) -> Any:
    """Parse the text in a folder's name as a field's value. It is called only if the file has no such column.

    No single record is at fault for a bad value, so the error cannot be skipped.
    """
    from mapred.io.csv.cells import parser

    datatype = field.datatype
    if text == _NULL and isinstance(datatype, OptionalType):
        return None
    try:
        if text == _NULL:
            raise datatype.null_error()
        parse = parser(datatype, replace(options, decimal=".", sep=None))
        return parse(unquote(text, errors="surrogateescape"))
    except BadValue as error:
        raise JobError(f"{path}: in the folder name that gives {field.name!r}, {error}", where=path) from None


def require_no_table_log(folder: str) -> None:
    """Refuse a table whose log says which of its files count, and which of their rows."""
    folders = [name for name in _TABLE_LOGS if os.path.isdir(os.path.join(folder, name))]
    require_no_log_among(folder, folders, glob.glob(f"metadata/{_ICEBERG_LOG}", root_dir=folder))


def require_no_log_among(folder: str, folders: Collection[str], metadata: Iterable[str]) -> None:
    """Refuse a table that has a log, going by a listing of its folder.

    `folders` names the folders inside it, and `metadata` the files in the one that is called `metadata`.
    """
    kind = next((kind for name, kind in _TABLE_LOGS.items() if name in folders), None)
    if not kind and fnmatch.filter(metadata, _ICEBERG_LOG):
        kind = f"an Iceberg {_DELETED_ROWS}"
    if kind:
        remedy = "export it to plain Parquet, or name the files to read one by one"
        raise JobError(f"{folder}: is {kind}; {remedy}", where=folder)


def with_tables(folders: Iterable[str]) -> list[str]:
    """Give these folders and, above each partition or `data` folder, the folders of the table that it may be in."""
    found: dict[str, None] = {}
    for folder in map(os.path.abspath, dict.fromkeys(folders)):
        while folder not in found:
            found[folder] = None
            above, name = os.path.split(folder)
            if is_partition(name) or name == "data":
                folder = above
    return list(map(os.path.relpath, found))
