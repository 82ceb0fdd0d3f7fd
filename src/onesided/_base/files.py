"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onesided._base.errors import InputError


@contextmanager
def new_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty draft, which becomes `path` if the block succeeds. An existing file is never replaced."""
    target = Path(path)
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if target.exists():
            raise FileExistsError
        draft.touch()
        try:
            yield draft
            os.link(draft, target)  # Unlike a rename, it fails if the target has appeared meanwhile.
        finally:
            draft.unlink()
    except FileExistsError:
        raise InputError(f"{path} exists already, and is never overwritten. Pick another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
