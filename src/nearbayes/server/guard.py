"""The checks that every request passes before it reaches an app."""

import re
from dataclasses import dataclass
from hmac import compare_digest

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearbayes.server.listening import TOKEN_VARIABLE
from nearbayes.server.messages import error_response

CHALLENGE = {"WWW-Authenticate": "Bearer"}
_WITHOUT_TOKEN = re.compile(r"/|/health|/static/[^/]+")  # these show nothing of the user's data
_LOOPBACK = re.compile(rb"(([\w-]+\.)*localhost\.?|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.I)
_SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]

Headers = dict[bytes, bytes]


@dataclass
class Guard:
    """ASGI middleware. It sets `scope["authorised"]`, for the paths that need no token."""

    app: ASGIApp
    token: str | None
    max_body: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        headers = dict(scope["headers"])
        scope["authorised"] = self._has_token(headers)
        if b"transfer-encoding" in headers:
            receive = self._limited(receive)
        respond = self._refusal(scope, headers) or self.app
        return await respond(scope, receive, send_secured)

    def _refusal(self, scope: Scope, headers: Headers) -> ASGIApp | None:
        # A site can point its own name at 127.0.0.1, but it cannot know the token.
        if self.token is None and not _LOOPBACK.fullmatch(headers.get(b"host", b"")):
            return error_response(
                403,
                "Without a token, this server answers only to localhost. To reach it by another "
                f"name, start it with a token in {TOKEN_VARIABLE}.",
            )
        if _from_other_site(headers) and not _opens_page(scope, headers):
            return error_response(403, "This server refuses requests from other sites' pages.")
        if not (scope["authorised"] or _WITHOUT_TOKEN.fullmatch(scope["path"])):
            message = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            return error_response(401, message, CHALLENGE)
        if int(headers.get(b"content-length", 0)) > self.max_body:
            return error_response(413, self._too_large)
        return None

    def _has_token(self, headers: Headers) -> bool:
        if self.token is None:
            return True
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and compare_digest(given.strip(), self.token.encode())

    def _limited(self, receive: Receive) -> Receive:
        """A chunked body states no length, so it is counted as it arrives."""
        size = 0

        async def receive_limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > self.max_body:
                raise HTTPException(413, self._too_large)
            return message

        return receive_limited

    @property
    def _too_large(self) -> str:
        return f"The body is over the limit of {self.max_body:,} bytes. Send less at a time."


def _from_other_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site to localhost and over HTTPS, and otherwise only Origin."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    if (origin := headers.get(b"origin")) is None:
        return False
    return origin.partition(b"://")[2].lower() != headers.get(b"host", b"").lower()


def _opens_page(scope: Scope, headers: Headers) -> bool:
    """Whether a person followed a link to the page, which the linking site cannot read."""
    is_page = scope["method"] == "GET" and scope["path"] == "/"
    return is_page and headers.get(b"sec-fetch-dest") == b"document"
