"""The chain of digests, by which a change to any stored row shows.

A decision's row has a salted digest of its personal part: the cells, the reasons and the fingerprint. An entry's digest
covers the entry before, and all of its rows with those digests in place of the personal parts. So erasure can remove
a personal part and its salt, and leave the chain whole.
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
    return {"salt": (salt := secrets.token_hex(12)), "digest": personal_digest(row, salt)}


def link(before: str, entry: _Row, decisions: Iterable[_Row], reports: Iterable[_Row], versions: Iterable[_Row]) -> str:
    """Return an entry's digest, given that of the entry `before`."""
    tables = (([entry], _ENTRY), (decisions, _DECISION), (reports, _REPORT), (versions, _VERSION))
    text = json.dumps([list(map(itemgetter(*names), rows)) for rows, names in tables])
    text = text.replace(" -0.0,", " 0.0,").replace(" -0.0]", " 0.0]")  # SQLite does not keep the sign of a zero.
    return hashlib.sha256((before + text).encode()).hexdigest()
