"""Bind a port, and run an app on it until a signal ends it."""

import errno
import os
import re
import signal
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from nearbayes.errors import InputError, import_extra

TOKEN_VARIABLE = "NEARBAYES_TOKEN"
_TOKEN = re.compile(rb"[!-~]{16,1000}")  # what a header can carry, and too long to guess
_SHUTDOWN_SECONDS = 8  # for the requests in progress; Docker kills a process after 10


@dataclass(frozen=True)
class Listener:
    """Bound sockets, which refuse connections until `run`, and the token that clients need."""

    sockets: list[socket.socket]
    token: str | None

    @property
    def url(self) -> str:
        address, port = self.sockets[0].getsockname()[:2]
        return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"


@contextmanager
def listen(host: str, port: int, token_file: str | None = None) -> Iterator[Listener]:
    """Bind every address of `host`; port 0 takes a free port.

    Call this before any long work, and before importing the rest of this package, since it also
    checks that the extra is installed.
    """
    for module in "fastapi", "uvicorn":
        import_extra(module, "serve")
    token, addresses = _read_token(token_file), _addresses(host)
    if token is None and not all(ip_address(found[0]).is_loopback for _, found in addresses):
        raise InputError(
            f"Other machines could reach {host}, and the page shows training rows, so it needs a "
            f"token. Put one in the environment variable {TOKEN_VARIABLE}, or give --token-file."
        )
    with ExitStack() as stack, _explaining_failure(host, port):
        sockets: list[socket.socket] = []
        for family, (address, _, *rest) in addresses:
            try:
                bound = stack.enter_context(socket.socket(family))
                if os.name == "posix":  # on Windows this would let two servers share the port
                    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
                bound.bind((address, port, *rest))
            except OSError as error:  # `localhost` may have an IPv6 address where IPv6 is off
                if not (sockets and error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)):
                    raise
            else:
                sockets.append(bound)
                port = bound.getsockname()[1]
        held = stack.pop_all()
    with held:
        yield Listener(sockets, token)


def run(app: Any, listener: Listener, announce: Callable[[str], None]) -> None:
    """Give `announce` the address, and serve until Ctrl-C, SIGTERM or SIGHUP.

    Requests in progress are answered and the app's lifespan ends. Then Ctrl-C raises
    KeyboardInterrupt, and the others return.
    """
    server = make_server(app, listener)
    # One warning for each odd request would fill the log.
    with warnings.catch_warnings(action="ignore"), _stopping_on_signals(server):
        announce(listener.url)
        server.run(listener.sockets)


def make_server(app: Any, listener: Listener) -> Any:
    """Start to accept connections, and return the uvicorn server that will answer them."""
    uvicorn = import_extra("uvicorn", "serve")
    for bound in listener.sockets:
        with _explaining_failure(*bound.getsockname()[:2]):
            bound.listen()
    config = uvicorn.Config(
        app,
        ws="none",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a proxy's usual 60 s, so that it closes first
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def _read_token(path: str | None) -> str | None:
    if path is None and not os.environ.get(TOKEN_VARIABLE):
        return None
    try:
        token = Path(path).read_bytes() if path else os.fsencode(os.environ.get(TOKEN_VARIABLE, ""))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not _TOKEN.fullmatch(token := token.strip()):
        raise InputError(
            f"The token in {path or TOKEN_VARIABLE} must be 16 to 1,000 ASCII characters without "
            'spaces. To make one, run: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return token.decode()


def _addresses(host: str) -> list[tuple[socket.AddressFamily, Any]]:
    """The family and socket address of each of the host's addresses, IPv4 first."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host!r} is no address or known name. Try localhost.") from error
    return sorted({(family, address) for family, *_, address in found})


@contextmanager
def _explaining_failure(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = {
            errno.EADDRINUSE: "Stop the program that uses it, or give another --port.",
            errno.EACCES: "Give a --port from 1024 up.",
        }.get(error.errno or 0, "Give a --host of this machine.")
        raise InputError(
            f"Cannot listen on port {port} of {host}: {error.strerror}. {remedy}"
        ) from error


@contextmanager
def _stopping_on_signals(server: Any) -> Iterator[None]:
    """Other commands exit at once on a signal, through the wakeup descriptor. A server must not."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: Any) -> None:
        server.should_exit = True

    with ExitStack() as restore:
        restore.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(-1))
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
