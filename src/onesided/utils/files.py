"""Atomic writing of files."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from onesided.utils.errors import InputError


@contextmanager
def whole_file(path: str | os.PathLike[str], *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file, which is flushed to disk and becomes `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device.")
        if target.exists() and not replace:
            raise FileExistsError
        draft.touch()
        try:
            if target.exists():
                draft.chmod(target.stat().st_mode | stat.S_IWUSR)
            yield draft
            _flush(draft, os.O_RDWR)
            (os.replace if replace else os.link)(draft, target)  # A link fails if the target has appeared meanwhile.
            with suppress(OSError):  # Not every system can flush a folder.
                _flush(target.parent, os.O_RDONLY)
        finally:
            draft.unlink(missing_ok=True)
    except FileExistsError:
        raise InputError(f"{path} exists already, and is never overwritten. Pick another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
