"""Inputs and apps, written to the test's folder."""

import textwrap
from pathlib import Path

PRELUDE = """\
import os, random, sys, time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple
import numpy as np
from numpy.typing import NDArray
from mapred import *
"""


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def app(*sources, name="app.py"):
    """Write a module that has the usual imports, then these sources."""
    return write(name, PRELUDE + "".join(map(textwrap.dedent, sources)))
