"""Loading the user's own policies, named by a flag. A settings file cannot name them, so it never runs code."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from onesided.utils.errors import InputError, unknown


def policies_named(names: list[str] | None) -> Any:
    """Convert `--policy` values to a `policy=` argument. "mine.py:bold" is imported, and reported as "bold"."""
    if not any(":" in name for name in names or []):
        return names
    from onesided.policies import Policy

    policies = {}
    for name in names or []:
        found = _import_policy(name) if ":" in name else name
        row = found.name() if isinstance(found, type) and issubclass(found, Policy) else name.rpartition(":")[2]
        if row in policies:
            raise InputError(f"Two rows would be named {row!r}.")
        policies[row] = found
    return policies


def _import_policy(spelled: str) -> Any:
    file, _, name = spelled.rpartition(":")
    path = Path(file).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"There is no Python file {file!r}. Name a policy of your own as in mine.py:Lenient.")
    sys.path.insert(0, str(path.parent))  # Worker processes inherit it, and import the file by its name.
    module = import_module(path.stem) if path.stem.isidentifier() else None
    if module is None or Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise InputError(f"{file} cannot be imported under its name, which is taken or not valid. Rename it.")
    if not hasattr(module, name):
        raise unknown("name", name, [known for known in vars(module) if known[0] != "_"])
    return getattr(module, name)
