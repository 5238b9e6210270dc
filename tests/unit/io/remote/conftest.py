import fsspec
import pytest
from harness.servers import NO_PROXY, web_server

from mapred.io.remote import requests


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(requests, "_WEB_PAUSES", (0, 0, 0))
    for name, value in NO_PROXY.items():
        monkeypatch.setenv(name, value)
    with web_server() as server:
        yield server


@pytest.fixture
def store():
    """An empty store at memory://."""
    fs = fsspec.filesystem("memory")
    fs.store.clear()
    fs.pseudo_dirs[:] = [""]
    return fs
