from dataclasses import dataclass
from pathlib import Path

import pytest

from spark_eval.cli.main import run
from spark_eval.cli.session import Session

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def call(*argv):
        capsys.readouterr()
        status = run([str(word) for word in argv])
        return Done(status, *capsys.readouterr())

    return call


@pytest.fixture
def cli(spark, command):
    """Runs a command in this process, on the shared session."""
    return command


@pytest.fixture
def through_connect(request):
    """Then only Spark reaches the output, and the check that it is writable leaves a marker there."""
    return request.config.getoption("--connect")


@pytest.fixture
def refusal(command, monkeypatch):
    """Gives the message of a command that must be refused before it asks for Spark."""

    def call(*argv):
        with monkeypatch.context() as patch:
            patch.setattr(Session, "start", lambda *_: pytest.fail("Spark was started"))
            done = command(*argv)
        assert (done.status, done.out) == (2, ""), done
        assert "Traceback" not in done.err
        return done.err

    return call
