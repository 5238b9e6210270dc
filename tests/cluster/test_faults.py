"""Ranks that die, and hosts that fall silent."""

import re
from pathlib import Path

import pytest
from harness import app, wait_for
from harness.cluster import RUN, log, status

ROUNDS = """
    @job
    def main(ctx: Context, rounds: int) -> int:
        os.write(2, f"pid {os.getpid()} on {os.uname().nodename}\\n".encode())

        def step(state, round):
            time.sleep(0.2)
            Path(f"round-{round}").touch()
            return state.map(lambda p: ((p[0] * 7 + 1) % 500, p[1] + 1), tuple[int, int]).reduce(reducers.sum), False

        first = ctx.range(500).map(lambda i: (i, 0), tuple[int, int])
        return ctx.iterate(step, first, max_rounds=rounds).values().sum()
"""


def started(cluster, line, *flags):
    app(ROUNDS)
    cluster.submit(line, "--no-kill", *flags)
    wait_for(Path("round-2").exists, 60, log)


@pytest.mark.parametrize("mpi", ["mpich", "site"])
def test_a_killed_rank_ends_the_job_under_srun_and_is_named(cluster):
    started(cluster, f"srun {RUN} app.py 1000", "--ntasks-per-node=2")
    cluster.signal("n3", "KILL")
    assert status(30) != 0
    assert re.search(r"mapred: rank [45] on n3 has died", log()), log()


def test_a_silent_host_is_awaited_by_name_and_then_given_up(cluster):
    started(cluster, f"srun {RUN} app.py 1000 --host-timeout 12s")
    cluster.control("cut", "n3")
    wait_for(lambda: not cluster.signal("n1", "0"), 30, log)
    assert "the host n3 has been silent" in log()


def test_a_host_that_is_stopped_or_cut_off_for_less_than_the_timeout_is_not(cluster):
    started(cluster, f"srun {RUN} app.py 30 --host-timeout 10s")
    cluster.signal("n3", "STOP")
    wait_for(lambda: log().count("waiting for n3") >= 5, 40, log)
    cluster.signal("n3", "CONT")
    cluster.control("cut", "n2")
    cluster.control("run", "sleep", "3")
    cluster.control("mend", "n2")
    assert status(60) == 0 and "15000" in log()


@pytest.mark.parametrize("mpi", ["mpich", "site", "openmpi5"])
def test_retries_go_on_with_the_hosts_that_are_left(cluster):
    started(cluster, f"{RUN} app.py 30 -n 4 --retries 1 --checkpoint saved --host-timeout 8s -o out.tsv")
    cluster.control("crash", "n3")
    assert status(150) == 0, log()
    assert Path("out.tsv").read_text().split()[-1] == "15000" and "without n3" in log()


@pytest.mark.parametrize("mpi", ["openmpi5"])
def test_a_lost_host_is_a_failure_whatever_mpiexec_says(cluster):
    started(cluster, f"{RUN} app.py 1000 -n 4 --host-timeout 8s")
    assert sorted(re.findall(r"pid \d+ on (n\d)", log())) == ["n1", "n2", "n3", "n4"]
    cluster.control("crash", "n3")
    assert status(90) == 1


@pytest.mark.parametrize("mpi", ["mpich", "site"])
def test_an_error_ends_ranks_that_are_in_long_calls_and_names_its_host(cluster):
    app("@job\ndef main(ctx: Context) -> None:\n    time.sleep(600 * (ctx.rank != 2))\n    raise JobError('no good')")
    done = cluster.shell(f"srun -N4 {RUN} app.py")
    assert done.returncode and "mapred: no good (rank 2 on n3)" in done.stderr


def test_a_record_that_crashes_another_host_is_named_with_it(cluster):
    app("@mapper\ndef parse(line: str) -> int:\n    return int(line) if line != 'x' else os.abort()")
    Path("in.txt").write_text("1\n" * 99 + "x\n")
    done = cluster.shell(f"srun -N4 {RUN} app.py in.txt")
    assert done.returncode and "in.txt:100: parse has killed its process on n4" in done.stderr
