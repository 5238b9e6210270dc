"""One rank of a pool: it does what pool.py asks, and then undoes what that did to the process."""

import faulthandler
import functools
import gc
import importlib.util
import inspect
import linecache
import logging
import os
import resource
import signal
import sys
import traceback
import warnings
from contextlib import chdir, contextmanager
from multiprocessing.connection import Client
from pathlib import Path
from unittest import mock

import pytest
from mpi4py import MPI

from mapred.__main__ import main
from mapred.comm import ring


def run_test(path, name, arguments):
    with warnings.catch_warnings(action="error"), pytest.MonkeyPatch.context() as monkeypatch:
        test = getattr(_load(path), name).__wrapped__
        if "monkeypatch" in inspect.signature(test).parameters:
            arguments["monkeypatch"] = monkeypatch
        test(**arguments)


def run_command(words):
    try:
        with mock.patch.object(sys, "argv", ["mapred", *words]):
            return main()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A job that has ended ignores it.
        ring.leave_all()


@functools.cache
def _load(path):
    spec = importlib.util.spec_from_file_location("_".join(Path(path).with_suffix("").parts[1:]), path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _isolated(folder, env):
    log = logging.getLogger("mapred")
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        with (
            chdir(folder),
            mock.patch.dict(os.environ, env),
            mock.patch.object(sys, "path", [folder, *sys.path]),
            mock.patch.multiple(log, handlers=[], propagate=True),
        ):
            yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        log.setLevel(logging.NOTSET)
        gc.unfreeze()
        resource.setrlimit(resource.RLIMIT_NOFILE, open_files)
        # The next call may bring another app of the same name.
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder + os.sep):
                del sys.modules[name]
        linecache.clearcache()
        importlib.invalidate_caches()


def _serve(pool):
    while True:
        try:
            function, args, folder, env, timeout = pool.recv()
        except EOFError:
            return
        faulthandler.dump_traceback_later(timeout)
        try:
            with _isolated(folder, env):
                reply = globals()[function](*args), None
        except BaseException:  # The failures of pytest.raises are not Exceptions.
            reply = None, f"rank {MPI.COMM_WORLD.rank}: {traceback.format_exc()}"
        faulthandler.cancel_dump_traceback_later()
        pool.send(reply)


if __name__ == "__main__":
    # Straight to the files, since what went through mpiexec could arrive after the reply.
    for number, name in enumerate(["stdout", "stderr"], 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_APPEND), number)
    faulthandler.enable()
    _serve(Client("socket"))
