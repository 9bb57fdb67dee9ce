import pytest

from packer.runners.pool import InProcess


@pytest.fixture
def in_this_process(monkeypatch):
    """For `init`, whose workers would take most of the time to start. test_init.py has them."""
    monkeypatch.setattr("packer.commands.init.init.Pool", lambda *_: InProcess())


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"
