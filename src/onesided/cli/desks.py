"""What the commands of a desk share: their arguments, opening the desk, and printing."""

import getpass
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

import onesided
from onesided.cli.own_code import model_named
from onesided.utils.errors import InputError

if TYPE_CHECKING:
    import polars as pl

DeskArgument = Annotated[str, typer.Argument(metavar="DESK", help="A file's name, or a postgresql:// address.")]
ModelFlag = Annotated[
    str | None,
    typer.Option(metavar="MODULE:NAME", envvar="ONESIDED_MODEL", help="Your own model's code, if the desk has one."),
]
ByFlag = Annotated[str | None, typer.Option(metavar="NAME", help="Who answers for this. By default, your login.")]
NoteFlag = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only say what this would change.")]


def open_desk(address: str, model: str | None) -> "onesided.Desk":
    if model is not None and ":" not in model:
        raise InputError("Here --model names your own model's code, as in mine:model. A built-in one needs no flag.")
    return onesided.Desk.open(address, model=model_named(model))


def open_ledger(address: str) -> "onesided.Desk":
    """Open a desk only to read its rows, which needs no model."""
    from onesided.desk.opening import opened

    return onesided.Desk(opened(address))


def who(by: str | None) -> str | None:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return by or getpass.getuser()
    return None


def show(facts: Any, as_json: bool, layout: Callable[[Any], str]) -> None:
    print(json.dumps(facts, indent=2, allow_nan=False) if as_json else layout(facts))


def show_frame(frame: "pl.DataFrame", as_json: bool, layout: Callable[[Any], str]) -> None:
    show(json.loads(frame.write_json()), as_json, layout)


def write_frame(frame: "pl.DataFrame", file: str, desk: "onesided.Desk") -> None:
    """Write a new file in the format that its name ends in, with the desk's permissions. For "-", print CSV."""
    from onesided.desk.desk import session_of
    from onesided.io.writing import to_bytes, to_csv
    from onesided.utils.files import whole_file

    if file == "-":
        show_csv(to_csv(frame))
        return
    content = to_bytes(frame, file)
    with whole_file(file, like=session_of(desk).database.access) as draft:
        draft.write_bytes(content)


def show_csv(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
