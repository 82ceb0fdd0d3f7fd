"""Loading the user's own policies and models, named by a flag. A settings file cannot, so it never runs code."""

import sys
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from onesided.utils.errors import InputError, unknown


def policies_named(names: list[str] | None) -> Any:
    """Convert `--policy` values to a `policy=` argument. "mine.py:bold" is imported, and reported as "bold"."""
    if not any(":" in name for name in names or []):
        return names
    from onesided.policies import Policy

    policies = {}
    for name in names or []:
        found = _imported(name) if ":" in name else name
        row = found.name() if isinstance(found, type) and issubclass(found, Policy) else name.rpartition(":")[2]
        if row in policies:
            raise InputError(f"Two rows would be named {row!r}.")
        policies[row] = found
    return policies


def model_named(name: str | None) -> Any:
    """Convert a `--model` value. "mine:model" is imported, and called if it is a class or a function."""
    if name is None or ":" not in name:
        return name
    found = _imported(name)
    return found() if isinstance(found, type | FunctionType) else found


def _imported(spelled: str) -> Any:
    """Import NAME from FILE.py:NAME, or from MODULE:NAME."""
    source, _, name = spelled.rpartition(":")
    module = (
        _module(source)
        if all(map(str.isidentifier, source.split("."))) and not source.endswith(".py")
        else _file(source)
    )
    if not hasattr(module, name):
        raise unknown("name", name, [known for known in vars(module) if known[0] != "_"])
    return getattr(module, name)


def _module(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import {name!r}: {error}. Name your code as in mine:Lenient or mine.py:Lenient."
        ) from None


def _file(file: str) -> ModuleType:
    path = Path(file).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"There is no Python file {file!r}. Name your own code as in mine.py:Lenient.")
    sys.path.insert(0, str(path.parent))  # Worker processes inherit it, and import the file by its name.
    module = import_module(path.stem) if path.stem.isidentifier() else None
    if module is None or Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise InputError(f"{file} cannot be imported under its name, which is taken or not valid. Rename it.")
    return module
