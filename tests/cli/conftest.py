import pytest

from rankfill.cli import main


@pytest.fixture
def run(capsys):
    """Run a command in this process: its exit status or message, standard output and standard error."""

    def run(*words):
        status = 0
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code or 0
        return status, *capsys.readouterr()

    return run
