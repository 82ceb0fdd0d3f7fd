"""Libraries that may not be installed."""

from importlib import import_module
from typing import Any

from onesided.utils.errors import InputError


def require(module: str, extra: str, user: str) -> Any:
    """Import the optional `module`, or raise an error that says that `user` needs it and which `extra` to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'{user} needs {module}, which is missing. In a copy of onesided\'s source, run: pip install ".[{extra}]"'
        ) from error


def derives_from(value: object, package: str, name: str) -> bool:
    """Whether `value` is an instance of a package's class, without importing the package."""
    return any(cls.__name__ == name and cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)
