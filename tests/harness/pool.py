"""Real mpiexec ranks that outlive a test, because starting them takes longer than most tests do.

There is one pool for each rank count. Between calls its ranks sleep on a socket; rank.py is the other end.
"""

import functools
import inspect
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

import pytest

from harness.processes import ROOT, start

# A command leaves its communicators to the end of the process, and MPICH has only some two thousand.
_CALLS_PER_POOL = 200
_START_SECONDS = 60
_GRACE_SECONDS = 1
_pools = {}


def on_ranks(ranks, **options):
    """Run a test's body on every rank of a pool, with warnings as errors. The options are `timeout` and `env`.

    Its parameters must pickle. A `monkeypatch` among them acts on the ranks.
    """

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            __tracebackhide__ = True
            plain = {name: value for name, value in arguments.items() if name != "monkeypatch"}
            _, out, err = call(ranks, "run_test", inspect.getfile(test), test.__name__, plain, **options)
            sys.stdout.write(out)
            sys.stderr.write(err)

        return run

    return decorate


def call(ranks, function, *args, env=None, timeout=90):
    """Call a function of rank.py on so many ranks, in this folder. Gives their results, stdout and stderr."""
    __tracebackhide__ = True
    pool = _pools.pop(ranks, None) or _Pool(ranks)
    try:
        results = pool.call((function, args, os.getcwd(), env or {}, timeout), timeout)
    except BaseException:
        pool.kill()  # Some of its ranks may be waiting for others that will never come.
        raise
    output = pool.take_output()
    if pool.calls < _CALLS_PER_POOL:
        _pools[ranks] = pool
    else:
        pool.close()
    return results, *output


def close_all():
    while _pools:
        _pools.popitem()[1].close()


class _Pool:
    def __init__(self, size):
        self.calls = 0
        self._folder = tempfile.TemporaryDirectory(prefix="pool-")
        folder = Path(self._folder.name)
        self._logs = folder / "stdout", folder / "stderr"
        env = {"PYTHONPATH": str(ROOT / "tests"), "OMP_NUM_THREADS": "1"}
        with socket.socket(socket.AF_UNIX) as server, self._logs[0].open("ab") as out, self._logs[1].open("ab") as err:
            server.bind(str(folder / "socket"))
            server.listen(size)
            server.settimeout(_START_SECONDS)
            self._mpiexec = start("-m", "harness.rank", ranks=size, env=env, cwd=folder, stdout=out, stderr=err)
            try:
                self._ranks = [Connection(server.accept()[0].detach()) for _ in range(size)]
            except TimeoutError:
                self._ranks, said = [], "".join(self.take_output())
                self.kill()
                pytest.fail(f"{size} ranks did not start\n{said}", pytrace=False)

    def call(self, request, timeout):
        self.calls += 1
        for rank in self._ranks:
            rank.send(request)
        results, failures, waiting = [], [], set(self._ranks)
        deadline = time.monotonic() + timeout + _GRACE_SECONDS  # At the timeout, the ranks print where they are.
        while waiting and (ready := wait(waiting, deadline - time.monotonic())):
            for rank in ready:
                waiting.remove(rank)
                try:
                    result, failure = rank.recv()
                except (EOFError, ConnectionError):
                    result, failure = None, "a rank died\n"
                results.append(result)
                if failure:
                    failures.append(failure)
                    deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        if failures or waiting:
            # The rank that is at fault has the one error that is not a JobError about another rank.
            failures.sort(key=lambda failure: "JobError" in failure)
            report = failures or [f"{len(waiting)} of {len(self._ranks)} ranks were not done after {timeout} s\n"]
            pytest.fail("\n".join([*report, *self.take_output()]), pytrace=False)
        return results

    def take_output(self):
        texts = [log.read_text("utf-8", "replace") for log in self._logs]
        for log in self._logs:
            os.truncate(log, 0)
        return texts

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self._mpiexec.pid, signal.SIGTERM)
        self.close()

    def close(self):
        for rank in self._ranks:
            rank.close()
        self._mpiexec.wait(_START_SECONDS)
        self._folder.cleanup()
