"""Which modules are the user's code, and not Python's, an installed package's or mapred's."""

import os
import site
import sys
from functools import cache
from traceback import walk_stack

from mapred.udf.signatures import Signature

PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
_COMMAND_LINE = os.path.join(PACKAGE, "cli", "main.py")
_PACKAGE_FOLDERS = "site-packages", "dist-packages"


@cache
def installed_folders() -> tuple[str, ...]:
    """Give the folders in which Python, its installed packages and mapred lie. Each ends in a separator."""
    stdlib = os.path.dirname(os.__file__)  # sysconfig would take milliseconds to load its tables.
    platform_stdlib = os.path.join(sys.exec_prefix, sys.platlibdir, os.path.basename(stdlib))
    # A cluster's modules put further folders of packages on the path.
    of_modules = [folder for folder in sys.path if os.path.basename(folder.rstrip(os.sep)) in _PACKAGE_FOLDERS]
    folders = [stdlib, platform_stdlib, *site.getsitepackages(), site.getusersitepackages(), *of_modules]
    return tuple(os.path.join(folder, "") for folder in (*folders, PACKAGE))


def is_users(module: str) -> bool:
    """Tell whether a module is the user's: it is neither Python's nor installed, or it uses mapred's decorators."""
    if module == "__main__" or module in Signature.modules:
        return True
    file = _file_of(module)
    return file is not None and not file.startswith(installed_folders())


def calling_place() -> str | None:
    """Give the file and line from which the user's code has called mapred, if it has."""
    for frame, line in walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if file == _COMMAND_LINE:
            return None
        if not file.startswith(PACKAGE) and is_users(frame.f_globals.get("__name__", "")):
            return f"{os.path.basename(file)}:{line}"
    return None


def code_files() -> dict[str, str]:
    """Give the file of each loaded module that is the user's. mapred's own are left out, so it can be upgraded."""
    files = {}
    for name in list(sys.modules):
        file = _file_of(name)
        # A module that uses the decorators is the user's even if it is installed.
        left_out = PACKAGE if name in Signature.modules else installed_folders()
        if file and not file.startswith(left_out):
            files[name] = file
    return files


def _file_of(module: str) -> str | None:
    """Give the file of a loaded module, if it has one."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None
