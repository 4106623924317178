import pytest


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def calls(capsys):
    """What the nodes have printed since it was last called. A global list would be in their key."""
    return lambda: capsys.readouterr().out.split()
