"""`runexp serve`: a model behind HTTP."""

import asyncio
import signal
import socket
from collections.abc import Coroutine, Iterable
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from runexp.errors import InputError
from runexp.execution.interruption import handling
from runexp.io.native import to_record
from runexp.logs import log, show_notes
from runexp.prediction.arguments import as_model
from runexp.prediction.model import Model
from runexp.records import Example
from runexp.serving import MAX_CHARACTERS, MAX_REQUESTS, MAX_TEXTS
from runexp.serving.api_page import api_page
from runexp.serving.batching import Batcher

# The timeout for a request's headers, and separately for its body.
UPLOAD_SECONDS = 30
# JSON may write one character as two escapes of six bytes.
BYTES_IN_CHARACTER = 12
PAGE = Path(__file__).with_name("page.html")
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
}
_SHAPE = 'Send JSON such as {"texts": ["..."]}, in UTF-8.'


class Texts(BaseModel):
    """The texts to predict."""

    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[str]


class LinkedRow(BaseModel):
    """A row of the link table: a candidate for a span with no link, or an inferred ancestor."""

    link: str
    link_name: str | None = None
    link_score: float | None = None
    label: str | None = None


class FoundSpan(BaseModel):
    """Offsets count Unicode code points, and `end` is exclusive. A class covers the whole text."""

    start: int
    end: int
    label: str
    score: float
    subject: dict[str, Any] | None = None
    link: str | None = None
    link_name: str | None = None
    link_score: float | None = None
    link_candidates: list[LinkedRow] = []


class Record(BaseModel):
    """A line of `runexp predict`. `id` is the text's index, and `candidates` are near-misses."""

    id: str
    text: str
    spans: list[FoundSpan]
    candidates: list[FoundSpan] = []
    inferred: list[LinkedRow] = []
    link_review: str | None = None


class Results(BaseModel):
    """A record for each text, in order."""

    results: list[Record]


class _Connection(HttpToolsProtocol):
    """Closes if a request's headers do not arrive in time. uvicorn has no setting for that."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_timer = self.loop.call_later(UPLOAD_SECONDS, self._close_if_idle)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._header_timer.cancel()
        self._header_timer = self.loop.call_later(UPLOAD_SECONDS, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._header_timer.cancel()

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


def serve(
    model: str | Path | Model,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_texts: int = MAX_TEXTS,
    max_characters: int = MAX_CHARACTERS,
    max_requests: int = MAX_REQUESTS,
    plugins: Iterable[str | Path] = (),
    link: Any = None,
    examples: Any = None,
) -> None:
    """Answer `POST /predict` until SIGTERM or Ctrl-C, and then finish the pending requests.

    A request may have `max_texts` texts, with `max_characters` in all. `max_requests` limits the
    concurrent requests. Port 0 takes any free one. `link` and `examples` are as for `runexp.load`.
    """
    show_notes()
    if min(max_texts, max_characters, max_requests) < 1:
        raise InputError("a limit below 1 would refuse every request. Raise it.")
    loaded = as_model(model, plugins, link=link, examples=examples)
    # Warm up, so that the first request does not wait for the weights to load.
    loaded.predict(["runexp"])
    folder = model.path if isinstance(model, Model) else Path(model)
    app = _app(loaded, _display_name(folder), max_texts, max_characters, max_requests)
    server = uvicorn.Server(_config(app))
    # uvicorn re-raises the signal after shutting down, which would end the caller's process.
    stopping = (signal.SIGINT, signal.SIGTERM)
    with _listen(host, port) as listener, handling(stopping, server.handle_exit):
        shown = f"[{host}]" if ":" in host else host
        log.info("Serving on http://%s:%d", shown, listener.getsockname()[1])
        server.run([listener])


def _config(app: FastAPI) -> uvicorn.Config:
    return uvicorn.Config(app, http=_Connection, log_level="warning", lifespan="off")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host or "127.0.0.1", port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}. Give another --host or --port."
        ) from error
    # Connections inherit this. Without it, a delayed ACK holds up each response for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app(
    model: Model, name: str, max_texts: int, max_characters: int, max_requests: int
) -> FastAPI:
    app = FastAPI(title="runexp", version=version("runexp"), docs_url=None, redoc_url=None)
    batcher, page, pending = Batcher(model), _home_page(model, name), 0
    max_bytes = BYTES_IN_CHARACTER * max_characters + 64 * max_texts
    refusals: dict[int | str, dict[str, Any]] = {
        408: {"description": f"The body took over {UPLOAD_SECONDS} s to arrive"},
        413: {"description": f"Over {max_texts:,} texts, or {max_characters:,} characters in all"},
        422: {"description": "The body has another shape, or the model refuses a text"},
        500: {"description": "The model failed. The server's log says why"},
        503: {"description": f"{max_requests:,} requests are in hand already"},
    }
    body = {"content": {"application/json": {"schema": Texts.model_json_schema()}}}

    @app.post(
        "/predict",
        response_model=Results,
        response_description="Results",
        responses=refusals,
        openapi_extra={"requestBody": body | {"required": True}},
    )
    async def predict(request: Request) -> JSONResponse:
        """Find the spans in each text. The body is JSON such as {"texts": ["..."]}."""
        nonlocal pending
        texts = _texts(await _body(request, max_bytes))
        _check_limit(len(texts), max_texts, "texts")
        _check_limit(sum(map(len, texts)), max_characters, "characters")
        if pending >= max_requests:
            busy = f"{pending:,} requests are in hand, which is the limit. Try again shortly."
            raise HTTPException(503, busy, {"Retry-After": "1"})
        pending += 1
        try:
            results = await _while_connected(request, batcher.predict(texts))
            return JSONResponse({"results": list(map(to_record, results))})
        except ClientDisconnect as error:
            raise HTTPException(408, "the connection was closed.") from error
        except InputError as error:
            raise HTTPException(422, str(error)) from error
        except Exception as error:
            log.exception("the model failed on a request")
            failed = "the model failed on this request. See the server's log for the cause."
            raise HTTPException(500, failed) from error
        finally:
            pending -= 1

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """It answers once the model is loaded, and gives the model's labels."""
        return {"status": "ok", "labels": list(model.labels)}

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers=_PAGE_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(api_page(app.openapi()), headers=_PAGE_HEADERS)

    return app


def _display_name(folder: Path | None) -> str:
    """The end of the model's path, such as auto/best. Visitors need not see the rest."""
    parts = folder.resolve().parts[1:] if folder else ["This model"]
    return "/".join(parts[-3:-1] if len(parts) > 1 and parts[-1] == "model" else parts[-2:])


def _home_page(model: Model, name: str) -> str:
    labels = " ".join(f"<mark>{escape(label)}</mark>" for label in model.labels)
    about = f"<p><b>{escape(name)}</b> finds these labels: {labels}</p>"
    return PAGE.read_text("utf-8").replace("<!-- the model -->", about)


async def _while_connected(
    request: Request, prediction: Coroutine[Any, Any, list[Example]]
) -> list[Example]:
    """Cancel the prediction if the client disconnects: no other ASGI message follows the body."""
    answer, gone = asyncio.create_task(prediction), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((answer, gone), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        gone.cancel()


async def _body(request: Request, max_bytes: int) -> bytearray:
    _check_limit(int(request.headers.get("content-length", 0)), max_bytes, "bytes")
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_limit(len(body), max_bytes, "bytes")
    except (TimeoutError, ClientDisconnect) as error:
        late = f"the body did not arrive whole within {UPLOAD_SECONDS} s. Send it again."
        raise HTTPException(408, late, {"Connection": "close"}) from error
    return body


def _texts(body: bytearray) -> list[str]:
    try:
        return Texts.model_validate_json(body.removeprefix(b"\xef\xbb\xbf")).texts
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        place = ".".join(map(str, error["loc"]))[:100] or "the body"
        raise HTTPException(422, f"{place}: {error['msg']}. {_SHAPE}") from invalid


def _check_limit(number: int, limit: int, unit: str) -> None:
    if number > limit:
        raise HTTPException(413, f"a request may have {limit:,} {unit} at most. Send it in parts.")
