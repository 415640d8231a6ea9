"""Safe writing: a file appears whole or not at all, and replaces only a file of its own kind."""

import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from nearbayes.errors import InputError
from nearbayes.progress import announce

FilePath = str | os.PathLike[str]

# How each kind of file that we write begins.
_KINDS = {
    "a model": re.compile(rb"(?s)PK\x03\x04.{26}nearbayes\.json"),
    "a report": re.compile(rb"(?is)\s*<!doctype html>.{0,4000}?nearbayes report"),
    "a review": re.compile(rb'(?:(?:"[^"]*")++,|[^",\n]*+,)*?suggested_label,suspicion\r?\n'),
    "predictions": re.compile(
        rb'((?:"[^"]*"|[^",\n])*+,)*?prediction,confidence(,p_[^,\n]*|,"p_(?:[^"]|"")*")*+'
        rb"(,reason_\d+)*+(,similar_\d+)*+(\r?\n|\Z)"
    ),
}
_START_BYTES = 2**22
_OPEN_FILES = "/proc/self/fd"
_held: set[tuple[int, int, Path]] = set()  # the process, thread and file of each lock
_drafts: set[Path] = set()


def check_replaceable(path: FilePath, kind: str) -> None:
    """Refuse to put `kind` ("a model", "a report" or "predictions") over anything else."""
    with _write_errors(path):
        if Path(path).is_file() and Path(path).stat().st_size:
            with Path(path).open("rb") as existing:
                found = _kind_of(existing)
            if found != kind:
                raise InputError(
                    f"{path} exists and holds {found or 'other data'}, not {kind}. "
                    "Choose another name, or delete it first."
                )


@contextmanager
def locked(path: FilePath) -> Iterator[None]:
    """Wait until no other thread or process is writing `path`, and keep them out meanwhile.

    The holder may lock it again. The system releases the lock if the process is killed.
    """
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    holder = os.getpid(), threading.get_ident(), target
    if holder in _held or _is_special(path):
        yield
        return
    # Any account that may replace the file must be able to lock it. The lock file stays empty.
    lock = FileLock(_beside(target, "lock"), mode=0o666)
    with _write_errors(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            announce(f"Waiting for another writer of {path}")
            lock.acquire()
    _held.add(holder)
    try:
        yield
    finally:
        _held.remove(holder)
        with suppress(OSError):  # a waiter that locks a deleted file notices, and starts again
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def replacing(path: FilePath, *, private: bool = False) -> Iterator[BinaryIO]:
    """Write a draft, sync it, then rename it: a kill or a full disk leaves the old file whole.

    A file that is replaced keeps its permissions. A new private file is readable by its owner only,
    from its first byte. Writers of a private file take turns through `locked`.
    """
    with _write_errors(path), ExitStack() as stack:
        if _is_special(path):  # a rename would destroy a pipe or a device
            yield stack.enter_context(Path(path).open("wb"))
            return
        target = Path(path).resolve()
        draft = _beside(target, f"{secrets.token_hex(4)}.partial")
        _drafts.add(draft)
        stack.callback(_drafts.remove, draft)
        stack.callback(draft.unlink, missing_ok=True)
        stream = stack.enter_context(_open_draft(draft, private or target.exists()))
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        with locked(path) if private else nullcontext():
            if kind := _kind_of(stream):
                check_replaceable(path, kind)
            if not draft.exists():
                _give_name(stream, draft)
            stream.close()
            if target.exists() and (target.stat().st_size or not private):
                _copy_permissions(target, draft)
            draft.replace(target)


def remove_temporary_files() -> None:
    """Delete our drafts and lock files, just before the process ends without unwinding."""
    for path in [*_drafts, *(_beside(target, "lock") for _, _, target in list(_held))]:
        with suppress(OSError):
            path.unlink()


def _open_draft(draft: Path, private: bool) -> BinaryIO:
    """On Linux the draft has no name until it is complete, so not even a kill leaves it behind."""
    mode = 0o600 if private else 0o666
    if hasattr(os, "O_TMPFILE") and Path(_OPEN_FILES).is_dir():
        with suppress(OSError):  # some file systems have no unnamed files
            return os.fdopen(os.open(draft.parent, os.O_TMPFILE | os.O_RDWR, mode), "r+b")
    return open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode))


def _give_name(stream: BinaryIO, draft: Path) -> None:
    open_files = os.open(_OPEN_FILES, os.O_RDONLY)
    try:
        os.link(str(stream.fileno()), draft, src_dir_fd=open_files, follow_symlinks=True)
    finally:
        os.close(open_files)


def _copy_permissions(target: Path, draft: Path) -> None:
    """Copy the mode and access lists, and the group and owner where we are allowed to."""
    old = target.stat()
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(target, draft)
        os.utime(draft)  # copystat copied the old times too
        if draft.stat().st_gid != old.st_gid:  # our own group gets no more than everyone had
            draft.chmod(old.st_mode & 0o707 | (old.st_mode & 0o007) << 3)


def _kind_of(stream: BinaryIO) -> str | None:
    stream.seek(0)
    start = stream.read(_START_BYTES)
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(start)), None)


def _is_special(path: FilePath) -> bool:
    return Path(path).exists() and not Path(path).is_file()


def _beside(target: Path, ending: str) -> Path:
    """A hidden file's name, which stays within the 255 bytes that file systems allow."""
    return target.with_name(f".{os.fsencode(target.name)[:200].decode(errors='ignore')}.{ending}")


@contextmanager
def _write_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error
