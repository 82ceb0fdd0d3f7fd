"""Putting a page into a file, or into a notebook."""

import html
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onesided.utils.errors import InputError
from onesided.utils.files import whole_file


def check_target(report: Any) -> None:
    """Refuse a report path that cannot or should not be written, before any slow work is done."""
    if report is None:
        return
    if not Path(report).parent.is_dir() or Path(report).is_dir():
        raise InputError(f"Cannot write the report to {report}: that is no file in an existing folder.")
    if not os.access(Path(report).parent, os.W_OK):
        raise InputError(f"Cannot write the report to {report}: its folder is read-only.")
    if Path(report).exists() and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report would overwrite {report}, which is no HTML file. Pick another name.")


def write_page(report: Any, page: Callable[[], str]) -> None:
    if report is not None:
        with whole_file(report, replace=True) as draft:
            draft.write_text(page(), encoding="utf-8")


def framed(page: str) -> str:
    """Wrap a page in an iframe, so that its styles and a notebook's do not affect each other."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 45rem; border: 0"></iframe>'
