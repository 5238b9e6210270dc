"""Naming the place in the user's source at which a function is refused, or a record is given up."""

from __future__ import annotations

import ast
import os
from types import FunctionType
from typing import NamedTuple

import numpy as np

from mapred.compiler.interface import Unsupported

_INSTALLED = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(np.__file__)), "<frozen")


def is_installed(function: FunctionType) -> bool:
    """Tell whether a function belongs to the standard library, or to an installed package."""
    return function.__code__.co_filename.startswith(_INSTALLED)


class Place(NamedTuple):
    """A construct in the user's source. It prints as in "app.py:7: `x + 1`"."""

    file: str
    node: ast.AST | None
    callee: str | None = None
    """The function of an installed library that the construct has called, if the compiler is inside that."""

    def moved_to(self, function: FunctionType, node: ast.AST) -> Place:
        file = function.__code__.co_filename
        if self.node is None or file == self.file or not is_installed(function):
            return Place(file, node)
        return self._replace(callee=self.callee or function.__qualname__)

    def explained(self, error: Unsupported) -> str:
        return str(Unsupported(f"{self.callee} is not compiled") if self.callee else error)

    def __str__(self) -> str:
        if self.node is None:
            return self.file
        text = ast.unparse(self.node).partition("\n")[0]
        shown = text if len(text) < 60 else f"{text[:56]}..."
        return f"{os.path.basename(self.file)}:{getattr(self.node, 'lineno', 0)}: `{shown}`"
