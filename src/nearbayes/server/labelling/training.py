"""A `Learner` in a process of its own, where training cannot hold the page's GIL."""

import multiprocessing
import os
import signal
import threading
import warnings
from contextlib import suppress
from typing import Any

from nearbayes.errors import InputError

_CONTEXT = multiprocessing.get_context("spawn")  # a fork would copy the server's threads' locks


class TrainingProcess:
    """One thread uses `call`, and any thread may call `close`."""

    def __init__(self, X: Any, parameters: dict[str, Any]) -> None:
        self._arguments = X, parameters
        self._process: Any = None
        self._closed, self._lock = False, threading.Lock()

    def call(self, method: str, *arguments: Any) -> Any:
        """The result of a method of the learner. A process that has ended is started again."""
        try:
            if self._start():
                self._pipe.send(self._arguments)
            self._pipe.send((method, arguments))
            answer = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise InputError("Training stopped, perhaps for lack of memory.") from error
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process is not None:
                self._process.kill()
                self._process.join()

    def _start(self) -> bool:
        with self._lock:
            if self._closed:
                raise EOFError
            if self._process is not None and self._process.is_alive():
                return False
            self._pipe, theirs = _CONTEXT.Pipe()
            process = _CONTEXT.Process(target=_serve, args=[theirs], daemon=True)
            with theirs:
                process.start()
            self._process = process
            return True


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends us
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)
    warnings.simplefilter("ignore")
    from nearbayes.server.labelling.learner import Learner  # only this process needs scikit-learn

    with suppress(EOFError, BrokenPipeError):
        data, learner = pipe.recv(), None
        while True:
            method, arguments = pipe.recv()
            try:
                learner = learner or Learner(*data)
                answer = getattr(learner, method)(*arguments)
            except Exception as error:  # labelling goes on without a model
                answer = str(error) if isinstance(error, InputError) else repr(error)
            pipe.send(answer)


def _end_with_parent() -> None:
    """Even if it is killed in the middle of a long fit."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)
