"""Putting a page or its tables into a file, or into a notebook."""

import html
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from onesided.io.writing import to_workbook
from onesided.utils.errors import InputError
from onesided.utils.files import Access, whole_file


def check_target(report: Any) -> None:
    """Refuse a report path that cannot or should not be written, before any slow work is done."""
    if report is None:
        return
    if not Path(report).parent.is_dir() or Path(report).is_dir():
        raise InputError(f"Cannot write the report to {report}: that is no file in an existing folder.")
    if not os.access(Path(report).parent, os.W_OK):
        raise InputError(f"Cannot write the report to {report}: its folder is read-only.")
    if Path(report).exists() and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report would overwrite {report}, and only an HTML page is ever replaced. Pick another name."
        )


def write_page(report: Any, page: Callable[[], str], like: Access = None) -> None:
    if report is not None:
        with whole_file(report, replace=True, like=like) as draft:
            draft.write_text(page(), encoding="utf-8")


def write_report(
    report: Any, page: Callable[[], str], tables: Callable[[], Mapping[str, pl.DataFrame]], like: Access = None
) -> None:
    """Write the tables if the file's name ends in .xlsx or .json, and otherwise the page."""
    suffix = Path(report or "").suffix.lower()
    if suffix not in (".xlsx", ".json"):
        return write_page(report, page, like)
    with whole_file(report, like=like) as draft:
        if suffix == ".xlsx":
            draft.write_bytes(to_workbook(tables()))
        else:
            rows = {name: json.loads(frame.write_json()) for name, frame in tables().items()}
            draft.write_text(json.dumps(rows, indent=2), encoding="utf-8")
    return None


def framed(page: str) -> str:
    """Wrap a page in an iframe, so that its styles and a notebook's do not affect each other."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 45rem; border: 0"></iframe>'
