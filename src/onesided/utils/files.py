"""Atomic writing of files."""

import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from onesided.utils.errors import InputError

Access = Path | Literal["owner"] | None
"""Who may use a new file: those who may use another, its owner alone, or with None whoever the system lets."""


@contextmanager
def whole_file(path: str | os.PathLike[str], *, replace: bool = False, like: Access = None) -> Iterator[Path]:
    """Yield an empty temporary file, which is flushed to disk and becomes `path` if the block succeeds.

    It gets the permissions of `like`, or else of the file that it replaces. Drafts of `path` that a killed process
    left are removed. A process that is writing the same path at this moment therefore fails.
    """
    target = Path(os.path.realpath(path))
    prefix = f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"
    draft = target.parent / f"{prefix}{uuid.uuid4().hex}.part"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device.")
        if target.exists() and not replace:
            raise FileExistsError
        _remove(target.parent, f"{prefix}*.part*")
        source = like or (target if target.exists() else None)
        draft.touch(0o600 if source else 0o666)
        try:
            if isinstance(source, Path):
                share_access(source, draft)
            yield draft
            _flush(draft, os.O_RDWR)
            (os.replace if replace else _rename_to_new)(draft, target)
            with suppress(OSError):  # Not every system can flush a folder.
                _flush(target.parent, os.O_RDONLY)
        finally:
            _remove(target.parent, f"{draft.name}*")
    except FileExistsError:
        raise InputError(f"{path} exists already, and is never overwritten. Pick another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def share_access(source: Path, file: Path) -> None:
    """Give `file` the permissions of `source` and, as far as this user may, its owner."""
    facts = source.stat()
    with suppress(OSError):  # Some file systems have no permissions.
        file.chmod(stat.S_IMODE(facts.st_mode) | stat.S_IWUSR)
        if hasattr(os, "chown"):
            os.chown(file, facts.st_uid if os.geteuid() == 0 else -1, facts.st_gid)


def _rename_to_new(draft: Path, target: Path) -> None:
    """Give the draft its name, unless that has been taken meanwhile."""
    try:
        os.link(draft, target)
    except FileExistsError:
        raise
    except OSError:  # The file system has no hard links, so the check and the renaming are two steps.
        if target.exists():
            raise FileExistsError from None
        draft.rename(target)


def _remove(folder: Path, pattern: str) -> None:
    for file in folder.glob(pattern):
        with suppress(OSError):
            file.unlink()


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
