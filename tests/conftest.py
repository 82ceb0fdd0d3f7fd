import os
from pathlib import Path

import pytest

# Tests run side by side, and OpenMP's threads spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    folder = os.environ.get("ONESIDED_DATA")
    if not folder:
        pytest.skip("needs real tables: set ONESIDED_DATA (see docs/development.md)")
    return Path(folder)
