"""Requests to a server that speaks the OpenAI chat API, and the cache of its replies."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing import TimeoutError as NoResultYet
from pathlib import Path
from time import monotonic
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictFloat, StrictInt

from runexp.api.specs import Options
from runexp.atomic import write_json
from runexp.digests import digest
from runexp.errors import InputError, RunError, count, explain_missing_dependency
from runexp.logs import log

Body = dict[str, Any]

# After this many failures in a row, nothing more is sent. Fewer, or up to a tenth of all
# requests, only leave their texts unknown.
FEW_FAILURES = 8
PROGRESS_SECONDS = 15
# The client adds other headers from the environment, such as an organisation's id.
_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
# A shorter key is a placeholder such as "ollama", which a text may well contain.
_SHORTEST_SECRET = 8


def _base_url(url: str) -> str:
    """The messages do not quote the URL, which may hold a secret."""
    parts = urlsplit(url := url.strip())
    if "@" in url or parts.query or parts.fragment:
        raise ValueError(
            "must hold no password or query, since it is written to the results. Put the key in "
            "an environment variable, and name that as `key_env`."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('should be the address of the API, as in "http://127.0.0.1:11434/v1".')
    return url.rstrip("/").removesuffix("/chat/completions")


def _variable(name: str) -> str:
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ValueError(
            'should name an environment variable, in capitals, as in "OPENAI_API_KEY". The key '
            "itself must not be in the manifest."
        )
    return name


class Endpoint(Options):
    """The keys of `llm`."""

    url: Annotated[str, AfterValidator(_base_url)]
    """The address of the API, such as "http://127.0.0.1:11434/v1". There is no default."""
    model: Annotated[str, Field(min_length=1)]
    """The server's name for the model."""
    key_env: Annotated[str, AfterValidator(_variable)] | None = None
    """The environment variable that holds the key. Without it, no key is sent."""
    max_requests: Annotated[StrictInt, Field(ge=0)] = 2000
    """The most distinct requests, over all splits."""
    examples: Annotated[StrictInt, Field(ge=0)] = 4
    """How many labelled rows of train each request shows."""
    window: Annotated[StrictInt, Field(ge=100)] = 2000
    """The most characters of text in a request."""
    max_tokens: Annotated[StrictInt, Field(ge=1)] = 4096
    """The most tokens in a reply, reasoning included."""
    concurrency: Annotated[StrictInt, Field(ge=1, le=256)] = 8
    """How many requests run side by side."""
    retries: Annotated[StrictInt, Field(ge=0)] = 5
    """How often a request is repeated after a 429, a 5xx or a lost connection."""
    timeout: Annotated[StrictFloat, Field(gt=0)] = 600.0
    """The seconds to wait for a reply."""


@dataclass
class Replies:
    """What came of some requests, under the caller's names for them."""

    # None stands for a reply that was refused or cut off.
    contents: dict[str, str | None] = field(default_factory=dict)
    # Why each request got no reply. These are not cached.
    failures: dict[str, str] = field(default_factory=dict)
    cached: int = 0


class _Failure(Exception):
    """One request got no reply, though others may."""


class Chat:
    """Sends each request once. `cache` is a folder with a file for each reply, or None."""

    def __init__(self, endpoint: Endpoint, cache: Path | None) -> None:
        self._endpoint, self._cache = endpoint, cache

    def _file(self, body: Body) -> Path | None:
        return self._cache and self._cache / f"{digest([self._endpoint.url, body])}.json"

    def cached(self, body: Body) -> dict[str, str | None] | None:
        """A damaged file counts as missing, so its request is sent again."""
        if file := self._file(body):
            with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                return {"content": json.loads(file.read_bytes())["content"]}
        return None

    def ask(self, bodies: Mapping[str, Body], check_stop: Callable[[], None]) -> Replies:
        """Raises if the server cannot be used, or fails on more than a few requests."""
        found = {name: reply for name, body in bodies.items() if (reply := self.cached(body))}
        replies = Replies({name: r["content"] for name, r in found.items()}, cached=len(found))
        if missing := {name: body for name, body in bodies.items() if name not in found}:
            self._send_all(missing, replies, check_stop)
        lost = len(bodies) - len(replies.contents)
        if lost and (not replies.contents or lost >= max(FEW_FAILURES, len(bodies) / 10)):
            raise RunError(
                f"{self._endpoint.url} gave no reply to {lost:,} of "
                f"{count(len(bodies), 'request')}. The last failure: "
                f"{[*replies.failures.values()][-1]} Mend that, and run the same command again."
            )
        return replies

    def _send_all(
        self, bodies: Mapping[str, Body], replies: Replies, check_stop: Callable[[], None]
    ) -> None:
        # Its threads are daemons, so an interrupted run need not wait for a slow server.
        from multiprocessing.pool import ThreadPool

        def send(name: str) -> tuple[str, str | _Failure | None]:
            # Another run may have asked meanwhile.
            if not (reply := self.cached(bodies[name])):
                try:
                    reply = {"content": connection.send(bodies[name])}
                except _Failure as failure:
                    return name, failure
                if file := self._file(bodies[name]):
                    write_json(file, reply)
            return name, reply["content"]

        with explain_missing_dependency():
            connection = _Connection(self._endpoint)
        done, in_a_row, noted = 0, 0, monotonic()
        with closing(connection), ThreadPool(min(self._endpoint.concurrency, len(bodies))) as pool:
            results = pool.imap_unordered(send, bodies)
            while done < len(bodies) and in_a_row < FEW_FAILURES:
                check_stop()
                if monotonic() - noted > PROGRESS_SECONDS:
                    noted = monotonic()
                    log.info("%s: %d of %d requests", self._endpoint.model, done, len(bodies))
                with suppress(NoResultYet):
                    name, result = results.next(timeout=0.2)
                    done += 1
                    if isinstance(result, _Failure):
                        replies.failures[name], in_a_row = str(result), in_a_row + 1
                    else:
                        replies.contents[name], in_a_row = result, 0
        for name in bodies.keys() - replies.contents.keys() - replies.failures.keys():
            replies.failures[name] = [*replies.failures.values()][-1]


class _Connection:
    """The official client, kept from sending anything that the manifest does not name."""

    def __init__(self, endpoint: Endpoint) -> None:
        import openai
        from httpx2 import ConnectError, ConnectTimeout

        self._endpoint, self._closed = endpoint, threading.Event()
        self._key = key = os.environ.get(endpoint.key_env or "", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{endpoint.key_env} has characters that no key has. Set it again.")
        # The index of the form of request that the server accepts, once that is known.
        self._form: int | None = None
        closed, reached = self._closed, threading.Event()

        class Http(openai.DefaultHttpxClient):
            def send(self, request: Any, **options: Any) -> Any:
                if closed.is_set():
                    raise RunError("the requests were stopped.")
                for name in set(request.headers) - _HEADERS:
                    del request.headers[name]
                if key:
                    request.headers["Authorization"] = f"Bearer {key}"
                options["follow_redirects"] = False
                try:
                    response = super().send(request, **options)
                except (ConnectError, ConnectTimeout) as error:
                    # The client would retry, which is right only for a server that was there.
                    if reached.is_set():
                        raise
                    raise RunError(
                        f"{endpoint.url} cannot be reached ({error}). Start the server, or mend "
                        "`llm.url`."
                    ) from None
                reached.set()
                return response

        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key="set by Http.send",
            max_retries=endpoint.retries,
            timeout=openai.Timeout(endpoint.timeout, connect=10),
            # A proxy from the environment could read plain HTTP, but only tunnels HTTPS.
            http_client=Http(trust_env=urlsplit(endpoint.url).scheme == "https"),
        )

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def send(self, body: Body) -> str | None:
        """The reply's content. Errors are raised `from None`, since a server may echo the key."""
        import openai

        forms, causes = list(enumerate(_forms(body))), []
        for index, form in forms if self._form is None else [forms[self._form]]:
            try:
                # As plain text, since many servers' replies do not fit the client's types.
                text = self._client.post("/chat/completions", body=form, cast_to=str)
            except openai.APIConnectionError as error:
                raise _Failure(self._quote(error.__cause__ or error)) from None
            except openai.APIStatusError as error:
                status = error.status_code
                causes.append(f"HTTP {status}: {self._quote(error.body or 'no message')}")
                if advice := self._advice(status):
                    raise InputError(f"{self._endpoint.url}: {causes[-1]} {advice}") from None
                if status not in (400, 422):
                    raise _Failure(causes[-1]) from None
            else:
                content = self._content(text)
                self._form = index
                return content
        raise _Failure(causes[0])

    def _advice(self, status: int) -> str | None:
        """What to do about a status that every other request would get too."""
        variable = self._endpoint.key_env
        if status in (401, 403) and not variable:
            return "Name the environment variable that holds the key as `llm.key_env`."
        if status in (401, 403):
            return f"Check the key in {variable}." if self._key else f"{variable} is not set."
        if status in (404, 405):
            return "Check `llm.model`, and `llm.url`, which usually ends in /v1."
        return "Redirects are not followed. Give the final address." if status < 400 else None

    def _content(self, text: str) -> str | None:
        try:
            choice = json.loads(text)["choices"][0]
            content, refusal = choice["message"].get("content"), choice["message"].get("refusal")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise _Failure(f"this is no chat completion: {self._quote(text)}") from None
        is_cut_off = choice.get("finish_reason") in ("length", "content_filter")
        if refusal or is_cut_off or not isinstance(content, str):
            return None
        if len(self._key) >= _SHORTEST_SECRET:
            content = content.replace(self._key, "***")
        # A lone surrogate could not be written to the cache.
        return content.encode(errors="replace").decode()

    def _quote(self, said: object) -> str:
        """A server's words as one short line, without the key."""
        text = str(said.get("message", said) if isinstance(said, dict) else said)
        for spelling in (self._key, self._key.replace("/", "\\/")) if self._key else ():
            text = text.replace(spelling, "***")
        line = "".join(filter(str.isprintable, " ".join(text.split())))
        return f"{line[:300].rstrip('.')}."


def _forms(body: Body) -> list[Body]:
    """The request, then forms of it for servers that reject a parameter with status 400."""

    def without(*keys: str) -> Body:
        return {key: value for key, value in body.items() if key not in keys}

    # OpenAI's reasoning models take neither of these.
    reasoning = without("temperature", "max_tokens") | {"max_completion_tokens": body["max_tokens"]}
    return [body, reasoning, without("response_format")]
