"""The app that both pages start from: guarded, with one page, its files and our errors."""

from importlib.metadata import version
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nearbayes.errors import InputError
from nearbayes.server.guard import CHALLENGE, Guard
from nearbayes.server.messages import JsonResponse, error_response

MAX_BODY = 10_000_000  # bytes
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Error(BaseModel):
    """Why a request was refused, and what to do about it."""

    error: str


def make_app(
    title: str, package: str, token: str | None, *, max_body: int = MAX_BODY, **options: Any
) -> FastAPI:
    """A guarded app, to which the caller adds its routes. `options` go to FastAPI.

    `package` holds `templates/page.html`, which extends `base.html`, and a folder `static/`. These
    are sent without the token, so the page gets all of the user's data from the routes.
    """
    refusal = {"model": Error, "description": "The request was refused."}
    app = FastAPI(
        title=title,
        version=version("nearbayes"),
        docs_url=None,  # these two pages load their scripts from other sites
        redoc_url=None,
        servers=[{"url": "."}],  # relative, since a proxy may add a prefix
        redirect_slashes=False,
        default_response_class=JsonResponse,
        responses={"4XX": refusal},
        **options,
    )
    app.add_middleware(Guard, token=token, max_body=max_body)
    for kind in InputError, RequestValidationError, HTTPException, ClientDisconnect, Exception:
        app.add_exception_handler(kind, _answer_error)
    _add_page(app, title, [__package__, package])
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case InputError():
            return error_response(400, str(error))
        case RequestValidationError():
            first = error.errors()[0]
            return error_response(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        case HTTPException(status_code=404 | 405) if not error.detail.endswith("."):
            message = f"There is no {request.method} {request.url.path:.80}. See /openapi.json."
            return error_response(error.status_code, message, error.headers)
        case HTTPException():
            return error_response(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return error_response(400, "The body ended early.")
    return error_response(500, "The server failed. Its log has the cause.")


def _add_page(app: FastAPI, title: str, packages: list[str]) -> None:
    loader = ChoiceLoader([PackageLoader(package) for package in packages])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("page.html").render(title=title)
    paths = [path for package in packages for path in (files(package) / "static").iterdir()]
    paths.append(files("nearbayes") / "insight/report/templates/page.css")
    static = {
        path.name: (path.read_bytes(), media_type)
        for path in paths
        if (media_type := _MEDIA_TYPES.get(PurePath(path.name).suffix))
    }

    async def send_page(request: Request) -> Response:
        """A browser cannot send the token here. It shows the page all the same, which asks."""
        if request.scope["authorised"]:
            return HTMLResponse(page)
        return HTMLResponse(page, 401, CHALLENGE)

    async def send_file(request: Request) -> Response:
        if (name := request.path_params["name"]) not in static:
            raise HTTPException(404)
        return Response(static[name][0], media_type=static[name][1])

    app.add_route("/", send_page, include_in_schema=False)
    app.add_route("/static/{name}", send_file, include_in_schema=False)
