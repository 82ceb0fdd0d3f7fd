"""The facts needed to reproduce a backtest."""

import hashlib
import os
import shlex
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from onesided.utils.versions import versions


def provenance(source: Any, options: Mapping[str, Any], seeds: range) -> tuple[str, ...]:
    """List the command (with its settings file spelled out), the seeds, the versions and the file's checksum."""
    is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
    words = ["onesided", "backtest", Path(source).name if is_file else "TABLE"]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool) and name in ("header", "keep_incumbent"):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None and name not in ("jobs", "cluster", "cache"):
            values = [f"{key}: {rule}" for key, rule in value.items()] if isinstance(value, Mapping) else value
            words += [
                f"--{flag}={_flag_value(one)}" for one in (values if isinstance(values, list | tuple) else [values])
            ]
    lines = [f"Command: {shlex.join(words)}", f"Seeds: {seeds[0]} to {seeds[-1]}", versions()]
    if is_file:
        with Path(source).open("rb") as file:
            lines.append(f"SHA-256 of the file: {hashlib.file_digest(file, 'sha256').hexdigest()}")
    return tuple(lines)


def _flag_value(value: Any) -> str:
    if hasattr(value, "columns"):  # A frame of signals.
        return "TABLE"
    return f"{value / timedelta(days=1):.12g}d" if isinstance(value, timedelta) else str(value)
