"""Naming the place in the user's source at which a function is refused, or a record is given up."""

from __future__ import annotations

import ast
import os
from types import FunctionType
from typing import NamedTuple

import numpy as np

from mapred.udf.compiler.interface import Unsupported

_INSTALLED = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(np.__file__)), "<frozen")


class Place(NamedTuple):
    """A construct in the user's source. It prints as in "app.py:7: `x + 1`"."""

    file: str
    node: ast.AST | None
    callee: str | None = None
    """The function of an installed library that the construct has called, if the compiler is inside that."""

    def moved_to(self, function: FunctionType, node: ast.AST) -> Place:
        file = function.__code__.co_filename
        if self.node is None or file == self.file or not file.startswith(_INSTALLED):
            return Place(file, node)
        return self._replace(callee=self.callee or function.__qualname__)

    def explained(self, error: Unsupported) -> str:
        return f"{self.callee} is not compiled" if self.callee else str(error)

    def __str__(self) -> str:
        if self.node is None:
            return self.file
        text = ast.unparse(self.node).partition("\n")[0]
        shown = text if len(text) < 60 else f"{text[:56]}..."
        return f"{os.path.basename(self.file)}:{getattr(self.node, 'lineno', 0)}: `{shown}`"
