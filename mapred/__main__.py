"""python -m mapred"""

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
    # A debugger, a profiler or a notebook that runs this module must not be started again.
    *flags, program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1] or [""]
    is_plain = flags.count("-m") == (program == "mapred") and "-c" not in flags
    if is_plain and os.path.basename(program) in ("mapred", "-mmapred"):
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
