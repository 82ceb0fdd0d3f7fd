"""One file that holds any of the options."""

import os
import tomllib
from pathlib import Path
from typing import Any

from onesided._base.errors import InputError, unknown
from onesided.options import groups, rules

_GROUPS = (
    groups.PolicyOptions,
    groups.Outcome,
    groups.Reading,
    groups.Realised,
    groups.Replay,
    groups.Runs,
    *rules.ALL,
)


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The options in a TOML file. A key is an option's name, with hyphens or underscores."""
    known = sorted({"policy", *(name for group in _GROUPS for name in group._names())})
    try:
        settings: dict[str, Any] = {}
        for key, value in tomllib.loads(Path(path).read_text(encoding="utf-8-sig")).items():
            if (name := key.replace("-", "_").lower()) not in known:
                raise unknown("setting", key, known)
            if name in settings:
                raise InputError(f"The setting {name!r} is given twice.")
            settings[name] = value
        for group in _GROUPS:
            group._among(settings)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it so.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in delay = "90d".'
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings


def with_settings(settings: str | os.PathLike[str] | None, options: dict[str, Any]) -> dict[str, Any]:
    """The file's options, overridden by those that are given. A rule replaces only the one of its own name."""
    filed = {} if settings is None else read_settings(settings)
    merged = filed | options
    for kind in {"must_reject", "must_accept"} & filed.keys() & options.keys():
        merged[kind] = getattr(groups.Guards._among(filed), kind) | getattr(groups.Guards._among(options), kind)
    return merged
