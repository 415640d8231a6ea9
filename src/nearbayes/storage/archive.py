"""The model file's container: an uncompressed `.npz` with one JSON member."""

import json
import math
import os
import zipfile
from collections.abc import Sequence
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np

from nearbayes.errors import InputError
from nearbayes.storage.atomic import replacing

VERSION = 4
MANIFEST = "nearbayes.json"
MAX_ARRAYS = 1_000_000
MAX_MANIFEST_BYTES = 2**31
ARRAY_KINDS = "biufSUMm"  # never "O", which NumPy would pickle
_CHUNK = 2**18  # stays in cache between the read, the checksum and the copy


class Archive(NamedTuple):
    model: Any  # as JSON values, which refer to the arrays by number
    arrays: Sequence[np.ndarray]
    version: int = VERSION


class DamagedError(ValueError):
    """A model file holds something that `save` never writes."""


def require(condition: Any, what: str) -> None:
    """Refuse the model file that is being loaded unless `condition` holds."""
    if not condition:
        raise DamagedError(what)


def write_archive(path: str | os.PathLike[str], archived: Archive) -> None:
    model, arrays, version = archived
    manifest = {"version": version, "arrays": len(arrays), "model": model}
    text = json.dumps(manifest, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    content = text.encode(errors="surrogatepass")
    if len(content) > MAX_MANIFEST_BYTES or len(arrays) > MAX_ARRAYS:
        raise InputError(
            f"Cannot write {path}: a model file holds up to 2 GB of text and {MAX_ARRAYS:,} "
            "arrays. Train on fewer rows or columns."
        )
    # A bare ZipInfo carries no clock time, so equal models give equal files.
    with replacing(path, private=True) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), content)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(stream: BinaryIO, name: str) -> Archive:
    """Never takes more memory than the file's size."""
    if stream.read(30 + len(MANIFEST))[30:] != MANIFEST.encode():  # the first member's name
        raise InputError(
            f"{name} is not a nearbayes model. Give a file written by `nearbayes train` or `save`."
        )
    size = stream.seek(0, os.SEEK_END)
    require(zipfile.is_zipfile(stream), "its end is missing")
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        require(len(members) <= MAX_ARRAYS + 1, "too many arrays")
        require(all(m.compress_type == zipfile.ZIP_STORED for m in members), "compressed members")
        require(sum(m.file_size for m in members) <= size, "members larger than the file")
        require(archive.getinfo(MANIFEST).file_size <= MAX_MANIFEST_BYTES, "too much text")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["version"] > VERSION:
            raise InputError(
                f"{name} comes from a newer nearbayes (format {manifest['version']}; this one "
                f"reads up to {VERSION}). Upgrade nearbayes."
            )
        require(manifest["arrays"] == len(members) - 1, "the number of arrays")
        arrays = []
        for number in range(manifest["arrays"]):
            entry = archive.getinfo(f"{number}.npy")
            with archive.open(entry) as member:
                arrays.append(_read_array(member, entry.file_size))
    return Archive(manifest["model"], arrays, manifest["version"])


def _read_array(member: IO[bytes], size: int) -> np.ndarray:
    """NumPy's own reader allocates whatever the header claims, before it reads a byte."""
    require(np.lib.format.read_magic(member) == (1, 0), "an array's header")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
    require(dtype.kind in ARRAY_KINDS and dtype.itemsize, "an array's type")
    require(math.prod(shape) * dtype.itemsize == size - member.tell(), "an array's size")
    array = np.empty(shape, dtype, order="F" if fortran_order else "C")
    flat = array.ravel(order="K").view(np.uint8)
    for start in range(0, len(flat), _CHUNK):
        part = flat[start : start + _CHUNK]
        part[:] = np.frombuffer(member.read(len(part)), np.uint8).reshape(part.shape)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
