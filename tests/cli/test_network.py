"""A job whose ranks talk over TCP, in a network namespace that has nothing but its own loopback."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import MPIEXEC, full, python, succeeded, write

TCP = {
    "MPIR_CVAR_NOLOCAL": "1",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}
UNSHARE = ["unshare", "--map-root-user", "--net"]
INSIDE = """
import fcntl, socket, struct, subprocess, sys
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
subprocess.run(sys.argv[1:], check=True)
print(open("/proc/self/net/dev").read().partition(" lo:")[2].split()[0])
"""


@pytest.mark.parametrize("balancer", [full("auto"), "steal"])
def test_word_count_over_tcp(balancer):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this system does not let a user make a network namespace")
    write("in.txt", "".join(f"word{n % 200_000}\n" for n in range(400_000)))
    job = [MPIEXEC, "-n", 3, sys.executable, "-m", "mapred", "run", "apps.wordcount", "in.txt", "-o", "out.jsonl"]
    inside = [*UNSHARE, sys.executable, "-c", INSIDE, *job, "--balancer", balancer]
    done = succeeded(python("-c", "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])", *inside, ranks=None, env=TCP))
    assert int(done.stdout) > 4e6
    rows = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert {row["key"]: row["value"] for row in rows} == {f"word{n}": 2 for n in range(200_000)}
