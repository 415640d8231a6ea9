"""The rows of everything.py. A module's `cases()` yields names with `prepare(size) -> Race`."""

import os
import pickle
import sys
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from nearbayes import load

os.environ["DO_NOT_TRACK"] = "1"  # or Evidently may report its use


@dataclass(frozen=True)
class Size:
    name: str
    factor: int

    def rows(self, medium):
        return medium * self.factor or 60

    def capped(self, medium):
        """For what does not grow with the input: queries, classes, words."""
        return medium if self.factor else min(medium, 10)


SIZES = {size.name: size for size in (Size("tiny", 0), Size("medium", 1), Size("large", 10))}


@dataclass(frozen=True)
class Race:
    """Our work and the peers' same work, ready to run."""

    ours: object
    peers: dict = field(default_factory=dict)
    target: float = 2
    extra_seconds: float | None = None  # a goal of so much more time, in place of a ratio

    def goal(self, size, peer_seconds):
        if self.extra_seconds:
            return peer_seconds / (peer_seconds + self.extra_seconds)
        return self.target if size.factor else min(self.target, 1)


def versus(work, ours, theirs, target=2):
    """The same calls on our estimator and on scikit-learn's."""
    return Race(lambda: work(ours), {"scikit-learn": lambda: work(theirs)}, target)


def if_installed(name, prepare, *modules):
    """The peer that `prepare()` makes, or none. Its modules load now, so that is not timed."""
    try:
        for module in modules:
            import_module(module)
    except ImportError as error:
        print(f"Left out {name}: {error}", file=sys.stderr)
        return {}
    return {name: prepare()}


def calling(method, X, ours, theirs, target=2):
    return versus(lambda model: getattr(model, method)(X), ours, theirs, target)


def saving(ours, theirs):
    """Our file is synced and has checksums, and a pickle has neither, so this has no goal."""
    model_file, pickle_file = scratch() / "saved.nbm", scratch() / "saved.pkl"

    def our_way():
        ours.save(model_file)
        load(model_file)

    def their_way():
        pickle_file.write_bytes(pickle.dumps(theirs))
        pickle.loads(pickle_file.read_bytes())

    return Race(our_way, {"pickle": their_way}, target=0)


def scratch():
    return Path(_scratch_folder().name)


@cache
def _scratch_folder():
    return TemporaryDirectory(prefix="nearbayes-")
