import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    folder = os.environ.get("ONESIDED_DATA")
    if not folder:
        pytest.skip("needs real tables: set ONESIDED_DATA (see docs/development.md)")
    return Path(folder)
