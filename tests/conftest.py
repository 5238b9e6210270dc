import pytest

from mapred.metrics.log import forget_warnings

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_no_earlier_warnings():
    forget_warnings()
