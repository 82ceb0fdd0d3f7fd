"""Where each public file comes from, and how its content is checked."""

import gzip
import hashlib
import io
import os
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from onesided.utils.errors import InputError

_UCI = "https://archive.ics.uci.edu/static/public"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_REMARK = re.compile(rb"\A\|.*\n")
"""The comment line that starts Adult's test file, and which many copies leave out."""
_DAMAGED = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, KeyError)


@dataclass(frozen=True)
class Source:
    """A download, and the path through its nested zips. `sha256` is of the inner file, as archives get repacked."""

    url: str
    members: tuple[str, ...]
    sha256: str


SOURCES = {
    "adult.data": Source(
        f"{_UCI}/2/adult.zip", ("adult.data",), "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"
    ),
    "adult.test": Source(
        f"{_UCI}/2/adult.zip", ("adult.test",), "72567b94f5c1a6f8501377dd80f93892c3848ff071cf91ba47e00b0785a28074"
    ),
    "bank-additional-full.csv": Source(
        f"{_UCI}/222/bank+marketing.zip",
        ("bank-additional.zip", "bank-additional/bank-additional-full.csv"),
        "74adfc578bf77a7ff4bb1ba4a9f8709d9e3c6907342959c2c8416847e0afb4d8",
    ),
} | {
    name: Source(f"{_MNIST}/{name}.gz", (), sha256)
    for name, sha256 in {
        "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    }.items()
}


def content(name: str) -> bytes:
    """Read one of `SOURCES` from `ONESIDED_DATA` or else download it, and verify its checksum."""
    source = SOURCES[name]
    folder = os.environ.get("ONESIDED_DATA")
    for path in (Path(folder, name), Path(folder, f"{name}.gz")) if folder else ():
        if path.is_file():
            found = _checked(path, (), source.sha256)
            if found is None:
                raise InputError(f"{path} is damaged, or not the published {name}. Get it anew from {source.url}.")
            return found

    place = f"into {folder}" if folder else "into a folder, and set ONESIDED_DATA to that folder"
    by_hand = f"Fetch it elsewhere, and put {name} (plain or gzipped) {place}."
    try:
        path = Path(pooch.retrieve(source.url, known_hash=None, path=pooch.os_cache("onesided")))
    except OSError as error:
        raise InputError(f"Cannot download {source.url} ({type(error).__name__}). {by_hand}") from error
    found = _checked(path, source.members, source.sha256)
    if found is None:
        path.unlink()
        raise InputError(f"What came from {source.url} does not hold the published {name}. {by_hand}")
    return found


def _checked(path: Path, members: tuple[str, ...], sha256: str) -> bytes | None:
    data = path.read_bytes()
    try:
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        for member in members:
            data = zipfile.ZipFile(io.BytesIO(data)).read(member)
    except _DAMAGED:
        return None
    data = _REMARK.sub(b"", data)
    return data if hashlib.sha256(data).hexdigest() == sha256 else None
