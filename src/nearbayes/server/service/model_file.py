"""The model that a file holds now, or else the last one from it that could be served."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nearbayes.errors import InputError, MissingExtraError
from nearbayes.server.service.bodies import Description
from nearbayes.server.service.description import describe
from nearbayes.server.service.predictor import Predictor
from nearbayes.server.service.warming import warm


@dataclass(frozen=True)
class Served:
    """A request takes this once, so that one model reads and scores all of its rows."""

    predictor: Predictor
    description: Description


class ModelFile:
    """`load` opens a path. The first model must open; what happens later is told to `report`."""

    def __init__(
        self, path: str, load: Callable[[str], Any], report: Callable[[str], None]
    ) -> None:
        self.path, self._load, self.report = path, load, report
        self._tried = self._seen = self._stamp()
        self.served = self._open()
        self.problem: str | None = None

    def refresh(self) -> None:
        """Take up a changed file once two calls in a row find it the same, and so fully written."""
        stamp, before = self._stamp(), self._seen
        self._seen = stamp
        if stamp != before or stamp == self._tried:
            return
        self._tried = stamp
        try:
            self.served, self.problem = self._open(), None
        except Exception as error:  # nothing that a file holds may end the service
            if self._stamp() == stamp:
                is_ours = isinstance(error, InputError | MissingExtraError)
                self.problem = str(error) if is_ours else f"{self.path} fails with {error!r:.200}."
                self.report(f"Still serving the earlier model. {self.problem}")
        else:
            self.report(f"Now serving the new {self.path}.")

    def _open(self) -> Served:
        predictor = Predictor(self._load(self.path))
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        description = describe(predictor, Path(self.path).name, now)
        warm(predictor, description)
        return Served(predictor, description)

    def _stamp(self) -> tuple[int, ...] | None:
        """It follows links. The change time catches a copy that keeps the modification time."""
        try:
            found = Path(self.path).stat()
        except OSError:
            return None
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
