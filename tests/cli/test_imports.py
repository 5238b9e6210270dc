"""What is slow to load stays unloaded until a job needs it."""

from harness import app, python, succeeded, write


def test_importing_does_not_start_mpi_or_load_arrow():
    check = "import sys; from mapred import *; assert not {'mpi4py.MPI', 'pyarrow'} & set(sys.modules)"
    succeeded(python("-c", check, ranks=None))


def test_plain_text_does_not_load_arrow():
    script = app("""
    with Context() as ctx:
        ctx.read("in.txt", str).write("out.tsv")
    print("pyarrow" in sys.modules or "fsspec" in sys.modules)
    """)
    write("in.txt", "a line\n")
    assert succeeded(python(script, ranks=None)).stdout == "False\n"


def test_parquet_loads_neither_pandas_nor_the_slow_parts_of_arrow():
    script = app("""
    kind = tuple[str, int | None, list[float], date]
    with Context() as ctx:
        ctx.from_local([("é", None, [0.5], date.min), ("é", 1, [], date.max)], kind).write("out.parquet")
        ctx.read("out.parquet", kind).collect()
        ctx.read("out.parquet", kind).filter(lambda row: row[0] > "a").count()
    print({"pandas", "pyarrow.compute", "pyarrow.fs"} & set(sys.modules))
    """)
    assert succeeded(python(script, ranks=None)).stdout == "set()\n"
