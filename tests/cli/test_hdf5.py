"""HDF5 and .npy input under the limits of a process: its memory, its open files, and file systems with no locks."""

import os
import subprocess

import h5py
import numpy as np
import pytest
from harness import app, full, python, succeeded, write
from harness.hdf5 import saved, snapshot_parts, virtual

PROMISED = 160  # MB, under a budget of 32M

PEAK = """
    with Context(memory="32M") as ctx:
        count = ctx.read({path!r}, Row).count()
    print(count, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024)
"""
WIDE_DEFAULT = """
    class Row(NamedTuple):
        x: int
        pad: Annotated[NDArray[np.float64], Shape(10_000)] = np.zeros(10_000)
"""


def wide_default():
    return saved({"x": np.arange(40_000)}), WIDE_DEFAULT, 40_000


def wide_default_in_npy():
    np.save("in.npy", np.zeros(40_000, [("X", int)]))
    return "in.npy", WIDE_DEFAULT, 40_000


def many_fields():
    saved({f"c{index}": np.zeros(2000) for index in range(1500)})
    return "in.h5", "Row = NamedTuple('Row', [(f'c{index}', float) for index in range(1500)])", 2000


def many_large_chunks():
    saved({f"c{index}": np.zeros(1 << 20) for index in range(20)}, chunks=(1 << 20,), compression="lzf")
    return "in.h5", "Row = NamedTuple('Row', [(f'c{index}', float) for index in range(20)])", 1 << 20


def largest_chunks():
    data = np.random.default_rng(0).random(6 << 20)
    return saved({"x": data}, chunks=(3 << 20,), compression=1, shuffle=True), "Row = float", len(data)


def late_long_lists():
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("x", (200_500,), h5py.vlen_dtype(np.int64), compression="gzip")
        for row in range(200_000, 200_500):
            dataset[row] = np.zeros(40_000, np.int64)
    return "in.h5", "Row = list[int]", 200_500


def many_sources():
    return virtual("in.h5", snapshot_parts(1000)), "Row = float", 4000


def many_files():
    snapshot_parts(2000)
    return "snap.*.h5", "Row = float", 8000


@pytest.mark.parametrize(
    "case",
    [
        late_long_lists,
        *map(full, [wide_default, wide_default_in_npy, many_fields, many_large_chunks, largest_chunks]),
        *map(full, [many_sources, many_files]),
    ],
)
def test_the_peak_stays_within_the_promise(case):
    path, record, rows = case()
    count, peak = succeeded(python(app(record, PEAK.format(path=path)), ranks=None)).stdout.split()
    assert int(count) == rows
    assert int(peak) <= PROMISED


@pytest.mark.full
def test_more_sources_than_open_files():
    virtual("top.h5", [virtual("all.h5", snapshot_parts(200))], rows=800)
    job = app("""
        import resource

        with Context() as ctx:
            ctx.read("snap.0.h5", float).sum()
            resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
            print(ctx.read("top.h5", float).sum())
    """)
    assert float(succeeded(python(job, ranks=None)).stdout) == sum(range(800))


@pytest.mark.parametrize("without_locks", ["snap.1", full(".h5")])
def test_files_whose_file_system_has_no_locks(without_locks):
    write(
        "flock.c",
        f"""
        #include <errno.h>
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        int flock(int fd, int operation) {{
            char link[64], path[4096] = "";
            sprintf(link, "/proc/self/fd/%d", fd);
            readlink(link, path, sizeof path - 1);
            errno = ENOLCK;
            return strstr(path, "{without_locks}") ? -1 : 0;
        }}
        """,
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "flock.so", "flock.c"], check=True)
    virtual("all.h5", snapshot_parts())
    with h5py.File("link.h5", "w") as file:
        file["x"] = h5py.ExternalLink("snap.1.h5", "x")
    virtual("over_link.h5", ["link.h5"])
    job = app("""
        with Context() as ctx:
            print([ctx.read(path, float).sum() for path in ("snap.1.h5", "link.h5", "over_link.h5", "all.h5")])
    """)
    done = python(job, ranks=None, env={"LD_PRELOAD": os.path.abspath("flock.so")})
    assert succeeded(done).stdout.strip() == "[22.0, 22.0, 22.0, 66.0]"
