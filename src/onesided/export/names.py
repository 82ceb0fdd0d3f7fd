"""The names of an export's results."""

from collections.abc import Iterable
from itertools import chain, count

from onesided.engine.reasons import MAX_REASONS

REASON_CODES = tuple(f"reason_code_{place}" for place in range(1, MAX_REASONS + 1))


def kept_apart(results: Iterable[str], columns: Iterable[str], max_bytes: int | None = None) -> list[str]:
    """Name each result so that it differs from the others and from the user's columns, in any letter case.

    >>> kept_apart(["p_good", "points_job_a", "points_job_b"], ["P_Good"], max_bytes=11)
    ['onesided_p_', 'points_job_', 'points_jo_2']
    """

    def cut(alias: str, ending: str = "") -> str:
        room = max_bytes - len(ending) if max_bytes else None
        return alias.encode()[:room].decode(errors="ignore") + ending

    known = {cut(column).lower() for column in columns}
    taken = set(known)
    aliases = []
    for result in results:
        stem = f"onesided_{result}" if cut(result).lower() in known else result
        candidates = chain([cut(stem)], (cut(stem, f"_{k}") for k in count(2)))
        alias = next(each for each in candidates if each.lower() not in taken)
        taken.add(alias.lower())
        aliases.append(alias)
    return aliases
