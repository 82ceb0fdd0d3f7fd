"""The chain of digests, by which a change to any stored row shows.

A decision's row has a salted digest of its personal part: the cells, the reasons and the fingerprint. An entry's digest
covers the entry before, and all of its rows with those digests in place of the personal parts. So erasure can remove
a personal part and its salt, and leave the chain whole.

The entry's `contents` is a digest of its events and its models. An erasure that rewrites those notes their new digest
in its own entry.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any

_ENTRY = ("number", "kind", "written_at", "note")
_DECISION = (
    *("id", "kind", "at", "accept", "p_good", "p_accept", "explored", "settled_by"),
    *("model", "version", "referred", "digest"),
)
_REPORT = ("id", "kind", "at", "good", "profit")
_VERSION = ("version", "summary")

_Row = Mapping[Any, Any]


def personal_digest(row: _Row, salt: str) -> str:
    text = "\0".join((salt, row["cells"], row["reasons"], row["fingerprint"]))
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def sealed(row: _Row) -> dict[str, str]:
    """Return a new salt for a decision's row, and the digest under it."""
    return {"salt": (salt := secrets.token_urlsafe(12)), "digest": personal_digest(row, salt)}


def contents(archives: Iterable[bytes]) -> str:
    """The digest of an entry's events, and then of its models. Each archive has a salt of its own."""
    return hashlib.blake2b(b"".join(archives), digest_size=16).hexdigest()


def start_of(number: int, before: str, contents: str, settings: Mapping[str, Any]) -> str:
    """What an entry's digest covers besides its rows.

    Entries from before a migration keep their digests, so that a head that was kept stays valid. The first entry after
    them covers their contents instead.
    """
    last_unsealed, their_contents = settings.get("unsealed", (0, ""))
    if number <= last_unsealed:
        return before
    return before + contents + (their_contents if number == last_unsealed + 1 else "")


def link(before: str, entry: _Row, decisions: Iterable[_Row], reports: str, versions: Iterable[_Row]) -> str:
    """Return an entry's digest, given its `start_of` in `before`, and its `text_of_reports`."""
    tables = (_text([entry], _ENTRY), _text(decisions, _DECISION), reports, _text(versions, _VERSION))
    return hashlib.sha256(f"{before}[{', '.join(tables)}]".encode()).hexdigest()


def text_of_reports(rows: Iterable[_Row]) -> str:
    return _text(rows, _REPORT)


def _text(rows: Iterable[_Row], columns: tuple[str, ...]) -> str:
    text = json.dumps(list(map(itemgetter(*columns), rows)))
    return text.replace(" -0.0,", " 0.0,").replace(" -0.0]", " 0.0]")  # SQLite does not keep the sign of a zero.
