"""Storage of values in a zip file of JSON and arrays. Reading one never runs code that the file chooses."""

import io
import json
import math
import os
import zipfile
import zlib
from datetime import timedelta
from typing import IO, Any
from uuid import UUID

import numpy as np

from onesided.storage import version_1
from onesided.storage.names import NAME_OF, STORED
from onesided.utils.errors import InputError
from onesided.utils.files import Access, whole_file

_INDEX = "index.json"
_INLINE = 64
"""An array this small goes into the JSON, since a member of its own would cost more than its cells."""
_Arrays = dict[int, tuple[int, np.ndarray]]
"""Each array and its number, by its identity, so that one that occurs twice is stored once."""
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError)


def write(path: str | os.PathLike[str], value: object, *, kind: str, version: int, like: Access = None) -> None:
    """Write `value`. An existing file is replaced only once the new one is whole and on disk."""
    with whole_file(path, replace=True, like=like) as draft, draft.open("wb") as file:
        dump(file, value, kind=kind, version=version)


def dump(
    file: IO[bytes], value: object, *, kind: str, version: int, compress: bool = True, comment: bytes = b""
) -> None:
    arrays: _Arrays = {}
    index = json.dumps({"kind": kind, "version": version, "value": _pack(value, arrays)}, allow_nan=False)
    with zipfile.ZipFile(
        file, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED, compresslevel=1
    ) as archive:
        archive.comment = comment
        archive.writestr(_INDEX, index)
        for number, array in arrays.values():
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(source: str | os.PathLike[str] | IO[bytes], *, kind: str, version: int, name: str = "") -> Any:
    """Load the value that `write` or `dump` stored. Messages call the source `name`, if that is given."""
    path = name or source
    try:
        with zipfile.ZipFile(source) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["kind"] != kind:
                raise InputError(f"{path} is not a saved {kind}.")
            if index["version"] > version:
                raise InputError(
                    f"{path} has format version {index['version']}, and this release reads up to {version}. "
                    "Upgrade onesided to open it."
                )
            value = _unpack(index["value"], archive)
            return version_1.upgraded(value) if index["version"] == 1 else value
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise InputError(f"{path} is not a saved {kind}, or it is damaged ({error}).") from error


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
            plain = {str}.issuperset(map(type, cells)) if value.dtype == object else np.isfinite(value).all()
            return {
                "cells": cells if plain else _pack(tuple(cells), arrays),
                "type": value.dtype.str,
                "shape": value.shape,
            }
        case np.ndarray() if value.dtype == object:
            distinct: dict[object, int] = {}
            codes = [distinct.setdefault(cell, len(distinct)) for cell in value.flat]
            positions = np.array(codes, dtype=np.int32).reshape(value.shape)
            return {
                "values": [cell if type(cell) is str else _pack(cell, arrays) for cell in distinct],
                **_pack(positions, arrays),
            }
        case np.ndarray():
            return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
    name = NAME_OF.get(f"{type(value).__module__}.{type(value).__qualname__}")
    if name is None:
        raise InputError(
            f"A value of the type {type(value).__name__} cannot be saved: only numbers, text and arrays can."
        )
    fields = {stored: getattr(value, attribute) for stored, attribute in STORED[name].attributes.items()}
    return {"class": name, **_pack(fields, arrays)}


def _unpack(packed: Any, archive: zipfile.ZipFile) -> Any:
    match packed:
        case list():
            return tuple(_unpack(item, archive) for item in packed)
        case {"list": items}:
            return list(_unpack(items, archive))
        case {"items": items}:
            return dict(_unpack(items, archive))
        case {"microseconds": count}:
            return timedelta(microseconds=count)
        case {"float": text}:
            return float(text)
        case {"class": name, "dict": fields}:
            return STORED[name].build(_unpack({"dict": fields}, archive))
        case {"dict": items}:
            return {key: _unpack(item, archive) for key, item in items.items()}
        case {"values": values, **positions}:
            return np.array(values, dtype=object)[_unpack(positions, archive)]
        case {"cells": cells, "type": dtype, "shape": shape}:
            return np.array(_unpack(cells, archive), dtype=dtype).reshape(shape)
        case {"array": number}:
            # Read whole, so that its checksum is tested before anything in it is believed.
            return np.lib.format.read_array(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)
    return packed
