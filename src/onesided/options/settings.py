"""The TOML settings file, which may hold any of the options."""

import os
import tomllib
from pathlib import Path
from typing import Any

from onesided.options import groups, rules
from onesided.options.declare import from_options, option_names
from onesided.utils.errors import InputError, unknown

_GROUPS = (
    groups.PolicyOptions,
    groups.ModelOptions,
    groups.TargetOptions,
    groups.ReadOptions,
    groups.ProfitOptions,
    groups.HistoryOptions,
    groups.ReplayOptions,
    groups.RunOptions,
    groups.ReportOptions,
    *rules.ALL,
)


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read and check the options in a TOML file. A key is an option's name, with hyphens or underscores."""
    known = sorted({"policy", *(name for group in _GROUPS for name in option_names(group))})
    try:
        settings: dict[str, Any] = {}
        for key, value in tomllib.loads(Path(path).read_text(encoding="utf-8-sig")).items():
            name = key.replace("-", "_").lower()
            if name not in known:
                raise unknown("setting", key, known)
            if name in settings:
                raise InputError(f"The setting {name!r} is given twice.")
            settings[name] = value
        for group in _GROUPS:
            from_options(group, settings)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8, as TOML must be. Save it so.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in delay = "90d".'
        ) from error
    except RecursionError:
        raise InputError(f"{path} has lists or tables that are nested far too deep for any setting.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings


def with_settings(settings: str | os.PathLike[str] | None, options: dict[str, Any]) -> dict[str, Any]:
    """Merge the file's options with `options`, which win. A hard rule replaces only the file's rule of that name."""
    from_file = {} if settings is None else read_settings(settings)
    merged = from_file | options
    for kind in {*groups.BY_NAME} & from_file.keys() & options.keys():
        earlier, later = (getattr(from_options(groups.PolicyOptions, source), kind) for source in (from_file, options))
        merged[kind] = earlier | later
    return merged
