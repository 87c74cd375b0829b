"""The checkout, the environments that tests/platforms/run builds, and a way to run their programs."""

import os
import socket
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENTS = ROOT / "build/platforms"
FLIGHTS = ROOT / "spark_eval/data/flights.parquet"


def run(*command, cwd=ROOT, env=None, status=0):
    """Gives what the program printed. `env` is added to this process's environment."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == status, f"{command}\n{done.stdout[-20000:]}\n{done.stderr[-20000:]}"
    return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
