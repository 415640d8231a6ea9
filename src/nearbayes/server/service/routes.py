"""The service's routes, and where each request's work runs."""

import asyncio
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from fastapi import FastAPI, Request, Response

from nearbayes.errors import DataWarning
from nearbayes.server.app import make_app
from nearbayes.server.messages import JsonResponse, LongJsonResponse
from nearbayes.server.service import batching, bodies
from nearbayes.server.service.bodies import ExplainBody, PredictBody, read_body
from nearbayes.server.service.model_file import ModelFile
from nearbayes.server.service.warming import is_warming

POLL_SECONDS = 0.2
_SMALL_BODY, _LARGE_BODY = 8_000, 200_000  # bytes
_MAX_NOTES = 20


def make_service(file: ModelFile, token: str | None) -> FastAPI:
    """Small predictions are batched. Other work runs on threads, where large requests take turns
    on one of their own, so that they never hold up the rest."""
    batcher, threads, one_thread = batching.Batcher(), ThreadPoolExecutor(4), ThreadPoolExecutor(1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(_watch(file))
        with threads, one_thread, _noting_warnings(file.report):
            yield
            watcher.cancel()

    async def on_thread(work: Callable[[], Any], size: int = 0) -> Response:
        pool = one_thread if size > _LARGE_BODY else threads
        return await asyncio.get_running_loop().run_in_executor(
            pool, lambda: LongJsonResponse(work())
        )

    app = make_app("nearbayes", __package__, token, lifespan=lifespan)

    @app.post("/predict", **_described(bodies.Predictions, PredictBody))
    async def predict(request: Request) -> Response:
        """Predict each row, as `nearbayes predict` does."""
        content, predictor = await request.body(), file.served.predictor
        body = read_body(PredictBody, content) if len(content) <= _SMALL_BODY else None
        if body and 0 < len(body.rows) <= min(batching.MAX_ROWS, predictor.block_rows):
            answers = await batcher.answer(predictor, predictor.read(body.rows))
            return JsonResponse(predictor.written(answers, body.probabilities))
        return await on_thread(
            lambda: predictor.predict(**dict(body or read_body(PredictBody, content))), len(content)
        )

    @app.post("/explain", **_described(bodies.Explanations, ExplainBody))
    async def explain(request: Request) -> Response:
        """Give each row's likeliest classes, its words and values, and its nearest rows."""
        content, predictor = await request.body(), file.served.predictor
        return await on_thread(
            lambda: predictor.explain(**dict(read_body(ExplainBody, content))), len(content)
        )

    @app.get("/model", **_described(bodies.Description))
    async def model() -> Response:
        """Describe the model, and the columns that it takes."""
        return await on_thread(lambda: file.served.description)

    @app.get("/health", **_described(bodies.Health))
    @app.head("/health", include_in_schema=False)
    async def health(request: Request) -> Response:
        """Answer once the model is ready, and say if its file could not be taken up."""
        found = {"status": "ok", "stale": file.problem is not None}
        if request.scope["authorised"]:
            found |= {"loaded": file.served.description.loaded, "problem": file.problem}
        return JsonResponse(found)

    if token is not None:
        schema = app.openapi()  # FastAPI keeps this very object
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        schema["paths"]["/health"]["get"]["security"] = [{}, {"token": []}]
    return app


def _described(answer: type, body: type[bodies.Rows] | None = None) -> dict[str, Any]:
    """A route's options. It reads its own body, since FastAPI would parse it on the event loop."""
    options: dict[str, Any] = {"response_model": answer}
    if body is not None:
        content = {"application/json": {"schema": body.model_json_schema()}}
        options["openapi_extra"] = {"requestBody": {"required": True, "content": content}}
    return options


async def _watch(file: ModelFile) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with suppress(OSError):  # the log may be a closed pipe
            await asyncio.to_thread(file.refresh)


@contextmanager
def _noting_warnings(report: Callable[[str], None]) -> Iterator[None]:
    """Report the first few different warnings about rows, once each."""
    said: set[str] = set()

    def note(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        is_new = str(message) not in said and len(said) < _MAX_NOTES
        if category is DataWarning and is_new and not is_warming.get():
            said.add(str(message))
            with suppress(OSError):
                report(f"Note: {message}")

    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = note
        yield
