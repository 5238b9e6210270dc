"""The entry point of `python -m mapred`: what must be set up before anything else is imported."""

import os
import signal
import sys

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])  # They wait for their handlers.
    _fix_hash_seed()
    # The ranks already fill the cores. This must be said before numpy is imported.
    if not any(name in os.environ for name in _THREAD_VARIABLES):
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    from mapred.cli.main import dispatch

    return dispatch(sys.argv[1:])


def _fix_hash_seed() -> None:
    """Give `hash` one seed on all ranks and in every restart. Python reads it only as it starts, so it starts again."""
    if os.environ.get("PYTHONHASHSEED"):
        return
    os.environ["PYTHONHASHSEED"] = "0"
    if _is_run_directly():
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _is_run_directly() -> bool:
    """Tell whether Python was started for mapred, and not for a debugger, a profiler or a notebook that runs it."""
    first_argument = len(sys.orig_argv) - len(sys.argv) + 1
    before_arguments = sys.orig_argv[1:first_argument]
    if not before_arguments:
        return False
    *flags, program = before_arguments
    own_module_flags = 1 if program == "mapred" else 0
    if "-c" in flags or flags.count("-m") != own_module_flags:
        return False
    return os.path.basename(program) in ("mapred", "-mmapred")


if __name__ == "__main__":
    sys.exit(main())
