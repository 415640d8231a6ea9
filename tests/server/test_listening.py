import socket
import sys

import pytest

from nearbayes.errors import InputError, MissingExtraError
from nearbayes.server.listening import TOKEN_VARIABLE, listen


def test_localhost_is_bound_on_one_port_and_refuses_connections_until_it_runs():
    with listen("localhost", 0) as listener:
        (port,) = {bound.getsockname()[1] for bound in listener.sockets}
        assert listener.url == f"http://127.0.0.1:{port}/"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_other_addresses_need_a_token(host):
    with pytest.raises(InputError, match=TOKEN_VARIABLE), listen(host, 0):
        pass


def test_the_token_comes_from_a_file_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "e" * 16)
    (file := tmp_path / "token").write_text("f" * 16 + "\n")
    with listen("127.0.0.1", 0) as one, listen("127.0.0.1", 0, str(file)) as other:
        assert (one.token, other.token) == ("e" * 16, "f" * 16)
    for weak in "", "hunter2":
        file.write_text(weak)
        with pytest.raises(InputError, match="16 to") as error, listen("127.0.0.1", 0, str(file)):
            pass
        assert "hunter2" not in str(error.value)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port}.*--port"), listen("localhost", port):
            pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(MissingExtraError, match=r"\[serve\]"), listen("127.0.0.1", 0):
        pass
