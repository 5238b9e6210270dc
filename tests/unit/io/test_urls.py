"""What counts as a URL, and what of it is secret."""

from pathlib import Path

import pytest

from mapred import JobError, UsageError
from mapred.io.urls import as_path, is_url, private_url, public_name


@pytest.mark.parametrize(
    ("url", "secret", "end"),
    [
        ("https://ann:s3cret@host:8080/a.csv", "s3cret", "@host:8080/a.csv"),
        ("https://t0ken@host/a.csv", "t0ken", "@host/a.csv"),
        ("https://host/a.csv?X-Amz-Signature=f00d&b=//c", "f00d", "@host/a.csv"),
        ("s3://KEY:with/sl4sh@bucket/in/", "sl4sh", "@bucket/in/"),
        ("ftp://ann:p@ssw0rd@host/a.csv", "ssw0rd", "@host/a.csv"),
        ("abfs://data/a.csv?sig=b33f", "b33f", "@data/a.csv"),
    ],
)
def test_a_secret_is_only_in_the_private_url(url, secret, end):
    name = public_name(url)
    assert name.endswith(end) and secret not in name
    assert public_name(name) == public_name(url) == name and private_url(name) == url
    error = JobError(f"cannot open {url}", traceback=f'ctx.read("{url}")')
    assert secret not in f"{error} {error.message} {error.traceback}"


@pytest.mark.parametrize("url", ["s3://data/part-?.csv", "hf://datasets/a/b@main/c.csv", "http://host:80/a@b//c/"])
def test_other_urls_stay_as_they_are(url):
    assert public_name(url) == public_name(str(as_path(url))) == url


def test_urls_that_differ_only_in_their_secrets_keep_apart():
    urls = ["https://host/get?id=1", "https://host/get?id=2"]
    assert [private_url(name) for name in list(map(public_name, urls))] == urls


def test_a_url_survives_being_a_path():
    assert public_name(str(Path("s3://data/in") / "a.csv")) == str(as_path("s3://data/in") / "a.csv")
    assert is_url(public_name("s3:/data/in/a.csv"))
    Path("backup:").mkdir()
    assert public_name("backup:/a.csv") == "backup:/a.csv"
    assert public_name("file:///data/a%20b.csv") == "/data/a b.csv"
    with pytest.raises(UsageError, match="chain of URLs"):
        public_name("zip://a.csv::s3://data/a.zip")
