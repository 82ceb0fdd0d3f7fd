"""Storage of values in a zip file of JSON and arrays. Reading one never runs code that the file chooses."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any
from uuid import UUID

import numpy as np

from onesided.storage import short_form, version_1
from onesided.storage.names import NAME_OF, STORED
from onesided.utils.errors import InputError
from onesided.utils.files import Access, whole_file

_INDEX = "index.json"
_INLINE = 64
"""An array this small goes into the JSON, since a member of its own would cost more than its cells."""
_Arrays = dict[int, tuple[int, np.ndarray]]
"""Each array and its number, by its identity, so that one that occurs twice is stored once."""
_Members = Callable[[str], bytes]
"""Returns a file of the archive by its name."""
_ENCODER = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":"))
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError)


def write(path: str | os.PathLike[str], value: object, *, kind: str, version: int, like: Access = None) -> None:
    """Write `value`. An existing file is replaced only once the new one is whole and on disk."""
    with whole_file(path, replace=True, like=like) as draft, draft.open("wb") as file:
        _write_zip(file, *_indexed(value, kind, version), compress=True, comment=b"")


def dumps(value: object, *, kind: str, version: int, comment: bytes, compress: bool = True) -> bytes:
    """Store `value` as bytes, which take the `short_form` if they are to be compressed and it has no large array."""
    index, arrays = _indexed(value, kind, version)
    if compress and not arrays:
        return short_form.packed(index, comment)
    _write_zip(buffer := io.BytesIO(), index, arrays, compress=compress, comment=comment)
    return buffer.getvalue()


def _indexed(value: object, kind: str, version: int) -> tuple[str, _Arrays]:
    arrays: _Arrays = {}
    return _ENCODER.encode({"kind": kind, "version": version, "value": _pack(value, arrays)}), arrays


def _write_zip(file: IO[bytes], index: str, arrays: _Arrays, *, compress: bool, comment: bytes) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        archive.comment = comment
        archive.writestr(_INDEX, index)
        for number, array in arrays.values():
            name = f"{number}.npy"
            is_a_models = array.dtype == np.float32  # Those hardly shrink, and a desk's writers would wait for it.
            with archive.open(zipfile.ZipInfo(name) if is_a_models else name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(source: str | os.PathLike[str] | bytes, *, kind: str, version: int, name: str = "") -> Any:
    """Load the value that `write` or `dumps` stored. Messages call the source `name`, if that is given."""
    path = name or str(source)
    try:
        with _members_of(source) as member:
            index = json.loads(member(_INDEX))
            if index["kind"] != kind:
                raise InputError(f"{path} is not a saved {kind}.")
            if index["version"] > version:
                raise InputError(
                    f"{path} has format version {index['version']}, and this release reads up to {version}. "
                    "Upgrade onesided to open it."
                )
            value = _unpack(index["value"], member)
            return version_1.upgraded(value) if index["version"] == 1 else value
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise InputError(f"{path} is not a saved {kind}, or it is damaged ({error}).") from error


@contextmanager
def _members_of(source: str | os.PathLike[str] | bytes) -> Iterator[_Members]:
    if isinstance(source, bytes) and source.startswith(short_form.MARK):
        yield {_INDEX: short_form.index_in(source)}.__getitem__
        return
    with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
        yield archive.read


def _pack(value: Any, arrays: _Arrays) -> Any:
    match value:
        case np.generic():
            return _pack(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | int() | float() | str():
            return value
        case UUID():  # An id, which counts as its text.
            return str(value)
        case timedelta():
            return {"microseconds": value // timedelta(microseconds=1)}
        case tuple():
            return [_pack(item, arrays) for item in value]
        case list():
            return {"list": _pack(tuple(value), arrays)}
        case dict() if not all(isinstance(key, str) for key in value):
            return {"items": _pack(tuple(value.items()), arrays)}
        case dict():
            return {"dict": {key: _pack(item, arrays) for key, item in value.items()}}
        case np.ndarray() if 0 < value.size <= _INLINE and value.dtype.kind in "Obiuf":
            cells = value.ravel().tolist()
            plain = {str, int}.issuperset(map(type, cells)) if value.dtype == object else np.isfinite(value).all()
            return {
                "cells": cells if plain else _pack(tuple(cells), arrays),
                "type": value.dtype.str,
                "shape": value.shape,
            }
        case np.ndarray() if value.dtype == object:
            cells = value.ravel().tolist()
            distinct = dict.fromkeys(cells)
            positions = _positions(cells, distinct).reshape(value.shape)
            plain = {str, int}.issuperset(map(type, distinct))
            return {"values": list(distinct) if plain else _pack(tuple(distinct), arrays), **_pack(positions, arrays)}
        case np.ndarray():
            return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
    name = NAME_OF.get(f"{type(value).__module__}.{type(value).__qualname__}")
    if name is None:
        raise InputError(
            f"A value of the type {type(value).__name__} cannot be saved: only numbers, text and arrays can."
        )
    fields = {stored: getattr(value, attribute) for stored, attribute in STORED[name].attributes.items()}
    return {"class": name, **_pack(fields, arrays)}


def _positions(cells: list[Any], distinct: Collection[Any]) -> np.ndarray:
    if len(distinct) == len(cells):
        return np.arange(len(cells), dtype=np.int32)
    position = {cell: number for number, cell in enumerate(distinct)}
    return np.fromiter(map(position.__getitem__, cells), np.int32, len(cells))


def _unpack(packed: Any, member: _Members) -> Any:
    match packed:
        case list():
            return tuple(_unpack(item, member) for item in packed)
        case {"list": items}:
            return list(_unpack(items, member))
        case {"items": items}:
            return dict(_unpack(items, member))
        case {"microseconds": count}:
            return timedelta(microseconds=count)
        case {"float": text}:
            return float(text)
        case {"class": name, "dict": fields}:
            return STORED[name].build(_unpack({"dict": fields}, member))
        case {"dict": items}:
            return {key: _unpack(item, member) for key, item in items.items()}
        case {"values": values, **positions}:
            return np.array(values, dtype=object)[_unpack(positions, member)]
        case {"cells": cells, "type": dtype, "shape": shape}:
            return np.array(_unpack(cells, member), dtype=dtype).reshape(shape)
        case {"array": number}:
            # Read whole, so that its checksum is tested before anything in it is believed.
            return np.lib.format.read_array(io.BytesIO(member(f"{number}.npy")), allow_pickle=False)
    return packed
