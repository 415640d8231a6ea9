import socket

import httpx
import pytest
from fastapi import Request

from nearbayes.errors import InputError
from nearbayes.server.app import make_app
from nearbayes.server.messages import JsonResponse, parse_json

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def client(live):
    def connect(token=None):
        app = make_app("test", "nearbayes.server.service", token, max_body=100_000)

        @app.post("/echo")
        async def echo(request: Request):
            return JsonResponse(parse_json(await request.body()))

        @app.get("/fail")
        async def fail(ours: bool):
            raise InputError("Mend it.") if ours else KeyError("private")

        return httpx.Client(
            base_url=live(app), verify=False
        )  # plain HTTP; certificates load slowly

    return connect


def status(client, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return client.post("echo", content="1", headers=headers).status_code


def test_only_loopback_names_are_answered_without_a_token(client):
    client = client()
    for host in "localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:8000", "app.localhost":
        assert status(client, host=host) == 200
    for host in "site.example", "localhost.example", "127.0.0.1.example", "a@localhost", "":
        assert status(client, host=host) == 403


def test_other_sites_are_refused_but_may_link_to_the_page(client):
    client = client()
    assert status(client, origin=str(client.base_url).rstrip("/")) == 200
    assert status(client, sec_fetch_site="same-origin") == 200
    for origin in "https://site.example", "null", "http://127.0.0.1:1":
        assert status(client, origin=origin) == 403
    for site in "cross-site", "same-site":
        assert status(client, sec_fetch_site=site) == 403
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert client.get("", headers=link).status_code == 200
    assert client.get("openapi.json", headers=link).status_code == 403
    assert client.get("", headers=link | {"sec-fetch-dest": "iframe"}).status_code == 403


def test_a_token_is_needed_and_allows_any_name(client):
    client = client(TOKEN)
    for wrong in "", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é".encode():
        assert status(client, authorization=wrong) == 401
    right = {"authorization": f"bearer {TOKEN}", "host": "models.example"}
    assert status(client, **right, origin="https://models.example") == 200
    assert status(client, **right, origin="https://site.example") == 403
    assert client.get("").status_code == client.get("openapi.json").status_code == 401
    assert client.get("static/page.css").status_code == 200
    assert client.get("static/..%2Fopenapi.json").status_code == 401


def test_a_long_body_is_refused_before_it_has_arrived(client):
    client = client()
    assert client.post("echo", content=b"1".ljust(100_000)).json() == 1
    assert client.post("echo", content=iter([b"[1,", b"2]"])).json() == [1, 2]
    chunks = b"Transfer-Encoding: chunked\r\n\r\n" + (b"1000\r\n" + b" " * 4096 + b"\r\n") * 25
    for unfinished in b"Content-Length: 100001\r\n\r\n", chunks:
        with socket.create_connection(("127.0.0.1", client.base_url.port), 10) as connection:
            connection.sendall(b"POST /echo HTTP/1.1\r\nHost: localhost\r\n" + unfinished)
            assert connection.recv(12) == b"HTTP/1.1 413"
    assert "100,000 bytes" in client.post("echo", content=b" " * 5_000_000).json()["error"]


def test_every_failure_has_one_shape(client):
    client = client()
    for answer, code, words in [
        (client.post("echo", content="{"), 400, "not valid JSON"),
        (client.post("echo", content="[" * 90_000), 400, "nested too deeply"),
        (client.post("echo", content=b'"\xff"'), 400, "not UTF-8"),
        (client.post("echo", content="1" * 9000), 400, "digits"),
        (client.get("fail?ours=1"), 400, "Mend it."),
        (client.get("fail"), 400, "ours"),
        (client.get("docs"), 404, "no GET /docs"),
        (client.get("echo"), 405, "no GET /echo"),
        (client.get("fail?ours=0"), 500, "Its log"),
    ]:
        assert (answer.status_code, list(answer.json())) == (code, ["error"])
        assert words in answer.json()["error"]


def test_answers_are_strict_json_with_security_headers(client):
    answer = client().post("echo", content=r'["\ud800", NaN]')
    assert answer.text == r'["\ud800",null]'
    assert "script-src 'self';" in answer.headers["content-security-policy"]
    assert answer.headers["x-content-type-options"] == "nosniff"
