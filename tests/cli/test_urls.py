"""Jobs whose input or output is at a URL."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import app, failure, finish, full, mapred, python, start, succeeded, table, wait_for, write
from harness.processes import ranks_of
from harness.servers import NO_PROXY, s3_server, web_server

CHANGING = """
    @job
    def main(ctx: Context, source: Path) -> int:
        lines = ctx.read(source, str)
        lines.count()
        if ctx.rank == 0:
            {change}
        ctx.comm.Barrier()
        return lines.count()
"""


@pytest.fixture
def web():
    with web_server() as server:
        yield server


@pytest.mark.parametrize("takes_ranges", [True, full(False)])
def test_a_job_reads_from_the_web_and_keeps_no_secret(web, takes_ranges):
    web.takes_ranges = takes_ranges
    write("in.txt", "to be\n" * 400_000)
    url = web.url.replace("//", "//ann:hunter2@") + "/in.txt?token=abc123"
    flags = "--stats", "stats.json", "--report", "run.html", "--checkpoint", "saved", "-o", "out.tsv", "--sort"
    said = succeeded(mapred("run", "apps.wordcount", url, *flags, env=NO_PROXY)).stderr
    assert Path("out.tsv").read_text() == "key\tvalue\nbe\t400000\nto\t400000\n"
    assert ("one rank downloads all of it" in said) != takes_ranges
    kept = said.encode() + b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"hunter2" not in kept and b"abc123" not in kept


@pytest.mark.parametrize("tells_version", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_restart_notices_an_object_that_has_changed(web, tells_version):
    web.tells_version = tells_version
    write("in.txt", "a b\n")
    command = "apps.wordcount", f"{web.url}/in.txt", "--checkpoint", "saved"
    for _ in range(2):
        assert table(*command, env=NO_PROXY, ranks=None) == {"a": 1, "b": 1}
    write("in.txt", "a c\n")
    assert "in.txt" in failure(*command, env=NO_PROXY, ranks=None, status=[2])


@pytest.mark.full
def test_a_restart_notices_an_object_that_a_round_has_read(web):
    source = app("""
    @job
    def main(ctx: Context, url: str) -> int:
        return ctx.iterate(lambda total, _: (total + ctx.read(url, int).sum(), False), 0, max_rounds=2)
    """)
    for number, is_redone in (1, False), (1, False), (2, True):
        write("in.txt", f"{number}\n")
        done = succeeded(mapred("run", source, f"{web.url}/in.txt", "--checkpoint", "saved", env=NO_PROXY))
        assert done.stdout == f"{2 * number}\n" and ("redone" in done.stderr) == is_redone


def test_an_object_that_changes_during_the_job_is_an_error(web):
    write("in.txt", "a\n" * 1000)
    source = app(CHANGING.format(change='Path("in.txt").write_text("b\\n" * 1000)'))
    assert "in.txt: has changed since read()" in failure(source, f"{web.url}/in.txt", env=NO_PROXY)


def test_a_missing_extra_is_named():
    source = app("sys.modules['fsspec'] = None\nContext().read('s3://data/in/', str)")
    assert "pip install 'mapred[remote]'" in python(source, ranks=None).stderr


@pytest.mark.parametrize("flag", ["--checkpoint", pytest.param("--stats", marks=pytest.mark.full)])
def test_only_input_and_output_can_be_at_a_url(flag):
    said = failure("apps.wordcount", flag, "s3://key:hunter2@data/saved", ranks=None, status=[2])
    assert "must be on a file system" in said and "hunter2" not in said


@pytest.mark.full
def test_a_matrix_at_a_url_keeps_its_lone_vertices(web):
    write("in.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2\n")
    assert table("apps.components", f"{web.url}/in.mtx", env=NO_PROXY) == {1: 1, 2: 1, 3: 3}


@pytest.fixture(scope="module")
def s3():
    with s3_server() as env:
        on_s3(env, "fs.mkdir('data')")
        yield env


def on_s3(env, statements):
    return succeeded(python("-c", f"import s3fs\nfs = s3fs.S3FileSystem()\n{statements}", ranks=None, env=env)).stdout


@pytest.mark.full
def test_more_objects_than_one_page_of_a_listing(s3):
    on_s3(s3, "fs.pipe({f'data/many/day={i % 2}/{i}.txt': b'all %d\\n' % i for i in range(1100)})")
    expected = {"all": 1100} | dict.fromkeys(map(str, range(1100)), 1)
    succeeded(mapred("run", "apps.wordcount", "s3://data/many", "-o", "s3://data/n.parquet/", env=s3, timeout=300))
    source = app("print(json.dumps(dict(Context().read('s3://data/n.parquet/*.parquet', tuple[str, int]).collect())))")
    write(source, "import json\n" + Path(source).read_text())
    assert json.loads(succeeded(python(source, ranks=None, env=s3)).stdout) == expected
    assert "    key: str\n" in succeeded(mapred("schema", "s3://data/n.parquet", ranks=None, env=s3)).stdout


@pytest.mark.full
def test_large_objects_are_written_and_read_by_ranges(s3):
    source = app("""
    with Context() as ctx:
        for url in "s3://data/large.csv", "s3://data/large.parquet/", "s3://data/none.jsonl/":
            count = 0 if "none" in url else 3_000_000
            ctx.range(count).map(lambda i: (i, i * 7919 % 1009), tuple[int, int]).write(url)
            assert ctx.read(url, tuple[int, int]).keys().sum() == sum(range(count))
    """)
    succeeded(python(source, env=s3, timeout=300))


@pytest.mark.full
def test_an_object_in_a_store_that_changes_is_an_error(s3):
    on_s3(s3, "fs.pipe('data/changing/in.txt', b'a\\n')")
    source = app(CHANGING.format(change='__import__("s3fs").S3FileSystem().pipe("data/changing/in.txt", b"b\\n")'))
    assert "has changed since read()" in failure(source, "s3://data/changing/", env=s3)


@pytest.mark.full
def test_a_killed_write_leaves_the_earlier_table(s3):
    source = app("""
    def number(i):
        if i == 29 and sys.argv[1] == "hang":
            Path("hanging").touch()
            time.sleep(60)
        return i + len(sys.argv[1])

    with Context(balancer="hash") as ctx:
        if sys.argv[1] != "read":
            ctx.range(30).map(number, int).write("s3://data/killed.csv/")
        assert ctx.read("s3://data/killed.csv", int).collect() == list(range(int(sys.argv[2]), int(sys.argv[2]) + 30))
    """)
    succeeded(python(source, "a", 1, env=s3))
    job = start(source, "hang", 4, env=s3)
    wait_for(lambda: Path("hanging").exists() and "/1-0" in on_s3(s3, "print(fs.find('data/killed.csv'))"), 60)
    for rank in ranks_of(job.pid):
        os.kill(rank, signal.SIGKILL)
    finish(job)
    succeeded(python(source, "read", 1, env=s3))
    succeeded(python(source, "ab", 2, env=s3, ranks=None))
    assert on_s3(s3, "print(len(fs.find('data/killed.csv')))") == "3\n"


@pytest.mark.full
def test_what_is_missing_is_named(s3):
    for name in "data/none.txt", "data/none/", "data/none/*.txt", "none/in.txt":
        assert f"s3://{name.partition('/')[0]}" in failure("apps.wordcount", f"s3://{name}", env=s3, ranks=None)
    said = failure("apps.wordcount", write("in.txt", "a"), "-o", "s3://none/out.csv/", env=s3, ranks=None)
    assert "no such" in said and "Traceback" not in said
    assert on_s3(s3, "print(fs.ls(''))") == "['data']\n"


@pytest.mark.full
def test_a_refused_key_is_explained():
    with s3_server(INITIAL_NO_AUTH_ACTION_COUNT="0") as env:
        for words in ["s3://data/in.txt"], ["s3://data/in/"], [write("in.txt", "a"), "-o", "s3://data/out.csv/"]:
            said = failure("apps.wordcount", *words, env=env, ranks=None)
            assert "access is refused" in said and "Traceback" not in said
