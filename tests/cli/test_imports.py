"""What is slow to load stays unloaded until a job needs it."""

from harness import app, python, succeeded, write


def test_importing_does_not_start_mpi_or_load_arrow():
    check = "import sys; from mapred import *; assert not {'mpi4py.MPI', 'pyarrow'} & set(sys.modules)"
    succeeded(python("-c", check, ranks=None))


def test_plain_text_does_not_load_arrow():
    script = app("""
    with Context() as ctx:
        ctx.read("in.txt", str).write("out.tsv")
    print("pyarrow" in sys.modules)
    """)
    write("in.txt", "a line\n")
    assert succeeded(python(script, ranks=None)).stdout == "False\n"
