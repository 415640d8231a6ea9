"""The page's requests. A change is answered once it is on disk, and with the new state."""

import secrets
from typing import Any

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

from nearbayes.server.app import make_app
from nearbayes.server.labelling.session import Session
from nearbayes.server.messages import JsonResponse

_MAX_BODY = 100_000


class Change(BaseModel):
    """Rows are positions, which hold for one run of the server. `session` names that run."""

    session: str


class Label(Change):
    row: int
    label: str  # "" takes the label away
    previous: str  # the label that the person saw


class Skip(Change):
    row: int
    skipped: bool


class Review(Change):
    row: int
    label: str  # "" lists the row again


def labelling_app(session: Session, token: str | None = None) -> FastAPI:
    """The routes run on threads, since they wait for the disk."""
    app = make_app("nearbayes label", __package__, token, max_body=_MAX_BODY)
    name = secrets.token_hex(8)

    def answer(content: dict[str, Any]) -> JsonResponse:
        return JsonResponse(content | {"session": name})

    def check(change: Change) -> None:
        if change.session != name:
            raise HTTPException(409, "Not saved: the server was restarted. Here is its next row.")

    @app.get("/state")
    def state() -> JsonResponse:
        return answer(session.state())

    @app.get("/rows/{row}")
    def row(row: int) -> JsonResponse:
        session.ask_for_guess(row)
        return answer(session.row(row))

    @app.get("/search")
    def search(words: str = "", label: str | None = None) -> JsonResponse:
        return answer(session.search(words, label))

    @app.get("/suspects")
    def suspects() -> JsonResponse:
        return answer(session.suspects())

    @app.post("/label")
    def label(change: Label) -> JsonResponse:
        check(change)
        if (saved := session.label(change.row, change.label, change.previous)) is None:
            raise HTTPException(409, "Not saved: that row's label was just changed elsewhere.")
        return answer(session.state() | {"saved": saved})

    @app.post("/skip")
    def skip(change: Skip) -> JsonResponse:
        check(change)
        session.skip(change.row, change.skipped)
        return state()

    @app.post("/offer-skipped")
    def offer_skipped(change: Change) -> JsonResponse:
        check(change)
        session.offer_skipped()
        return state()

    @app.post("/review")
    def review(change: Review) -> JsonResponse:
        check(change)
        session.review(change.row, change.label)
        return state()

    return app
