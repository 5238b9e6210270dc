import pytest
from harness import commands, pool


@pytest.fixture(autouse=True)
def commands_run_in_the_pool(monkeypatch):
    monkeypatch.setattr(commands, "POOLED", True)


@pytest.fixture(autouse=True, scope="session")
def pools_end_with_the_tests():
    yield
    pool.close_all()
