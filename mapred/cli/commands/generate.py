"""The generate command: `run`, with one of mapred's own generators as the driver."""

from typing import Any

from mapred.cli.commands.run import execute
from mapred.errors import UsageError
from mapred.generators.documents import documents
from mapred.generators.graphs import gnm, rmat
from mapred.generators.numbers import points, zipf
from mapred.generators.sales import sales
from mapred.udf.functions import Driver

__all__ = ["execute", "load_driver"]

_KINDS: dict[str, Any] = {
    "rmat": rmat,
    "gnm": gnm,
    "points": points,
    "zipf": zipf,
    "sales": sales,
    "documents": documents,
}


def load_driver(name: str) -> Driver:
    if name not in _KINDS:
        raise UsageError(f"cannot generate {name!r}; choose from rmat, gnm, points, zipf, sales and documents")
    driver: Driver = _KINDS[name]
    return driver
