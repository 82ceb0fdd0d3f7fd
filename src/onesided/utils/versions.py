"""The versions of everything that a result depends on."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import onesided

_LIBRARIES = ("numpy", "scipy", "numba", "lightgbm", "polars")


@cache
def versions() -> str:
    """List the versions in use, with a checksum of our source, since a checkout changes more often than its version."""
    source = hashlib.sha256()
    for path in sorted(Path(onesided.__file__).parent.rglob("*.py")):
        source.update(path.read_text(encoding="utf-8").encode())
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    python = ".".join(platform.python_version_tuple()[:2])
    return f"onesided {onesided.__version__} (source {source.hexdigest()[:12]}), Python {python}, {libraries}"
