"""The model file's container: an uncompressed `.npz` with one JSON member."""

import json
import math
import os
import zipfile
from collections.abc import Sequence
from typing import IO, Any, BinaryIO

import numpy as np

from nearbayes.errors import InputError
from nearbayes.files.atomic import replacing

VERSION = 1
MANIFEST = "nearbayes.json"
MOST_ARRAYS = 1_000_000
LARGEST_MANIFEST = 2**31
ARRAY_KINDS = "biufSUMm"  # never "O", which NumPy would pickle
_CHUNK = 2**18  # stays in cache between the read, the checksum and the copy


class DamagedError(ValueError):
    """A model file holds something that `save` never writes."""


def require(condition: Any, what: str) -> None:
    """Refuse the model file that is being loaded unless `condition` holds."""
    if not condition:
        raise DamagedError(what)


def write_archive(path: str | os.PathLike[str], model: Any, arrays: Sequence[np.ndarray]) -> None:
    manifest = {"version": VERSION, "arrays": len(arrays), "model": model}
    text = json.dumps(manifest, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    content = text.encode(errors="surrogatepass")
    if len(content) > LARGEST_MANIFEST or len(arrays) > MOST_ARRAYS:
        raise InputError(
            f"Cannot write {path}: a model file holds up to 2 GB of text and {MOST_ARRAYS:,} "
            "arrays. Train on fewer rows or columns."
        )
    # A bare ZipInfo carries no clock time, so equal models give equal files.
    with replacing(path, private=True) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), content)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(stream: BinaryIO, name: str) -> tuple[Any, list[np.ndarray]]:
    """The manifest's model and the arrays. Never takes more memory than the file's size."""
    if stream.read(30 + len(MANIFEST))[30:] != MANIFEST.encode():  # the first member's name
        raise InputError(
            f"{name} is not a nearbayes model. Give a file written by `nearbayes train` or `save`."
        )
    size = stream.seek(0, os.SEEK_END)
    require(zipfile.is_zipfile(stream), "its end is missing")
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        require(len(members) <= MOST_ARRAYS + 1, "too many arrays")
        require(all(m.compress_type == zipfile.ZIP_STORED for m in members), "compressed members")
        require(sum(m.file_size for m in members) <= size, "members larger than the file")
        require(archive.getinfo(MANIFEST).file_size <= LARGEST_MANIFEST, "too much text")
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
    return manifest["model"], arrays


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
