"""The HTML pages: what goes into each, and in which words."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onesided._base.errors import InputError


def check_target(report: Any, source: Any = None) -> None:
    """Refuse a page's path before the work that it waits for."""
    if report is None:
        return
    if not Path(report).parent.is_dir() or Path(report).is_dir():
        raise InputError(f"Cannot write the report to {report}: that is no file in an existing folder.")
    if isinstance(source, str | os.PathLike) and Path(source).resolve() == Path(report).resolve():
        raise InputError(f"The report would overwrite {source}. Pick another name.")


def write_page(report: Any, page: Callable[[], str]) -> None:
    if report is not None:
        try:
            Path(report).write_text(page(), encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {report}: {error.strerror}.") from error
