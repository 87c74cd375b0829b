import sys

import pytest

from tests.platforms.programs import ROOT, run


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What `make dist` builds."""
    folder = tmp_path_factory.mktemp("project") / "dist"
    run(sys.executable, ROOT / "scripts/make_dist.py", folder)
    return folder
