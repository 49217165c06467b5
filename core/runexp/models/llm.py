"""A language model behind the OpenAI chat API, as a model like any other."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from runexp.atomic import write_json
from runexp.digests import digest
from runexp.errors import InputError, count
from runexp.logs import log
from runexp.models import prompt
from runexp.models.base import Predictor
from runexp.models.chat import Body, Chat, Endpoint, Replies
from runexp.models.description import Description
from runexp.models.placing import Placed, place
from runexp.models.prompt import Message
from runexp.paths import cache_folder
from runexp.records import Example, Span, Unknown, name_mentions
from runexp.text.merging import in_reading_order, resolve_conflicts

# The folder of cached replies, inside a results folder's store.
REPLIES = ".replies"
TRUST = "RUNEXP_TRUST_URL"


class LanguageModel(Description):
    """It holds no key, and none of the user's texts."""

    runtime: Literal["llm"] = "llm"
    llm: Endpoint
    # Each label's description.
    labels: dict[str, str]
    nested: bool = False
    # A digest of the few-shot examples, which are kept beside the cached replies.
    examples: str | None = None
    # A digest of its answers on `unlabelled`, so that a student is retrained when they change.
    answers: str | None = None

    def open(self, folder: Path, members: Sequence[Predictor]) -> Predictor:
        _require_trust(self.llm, folder)
        stores = (parent / ".store" for parent in folder.resolve().parents)
        cache = next((store / REPLIES for store in stores if store.is_dir()), None)
        shown = []
        if cache and (file := examples_file(cache, self.examples)).is_file():
            shown = json.loads(file.read_bytes())
        elif self.examples:
            note = "%s asks without its examples, which stay in the results folder that made it."
            log.warning(note, folder)
        return LlmPredictor(self, shown, cache)

    def request(self, shown: Sequence[Message], text: str) -> Body:
        return {
            "model": self.llm.model,
            "messages": prompt.messages(self.labels, shown, text),
            "temperature": 0,
            "max_tokens": self.llm.max_tokens,
            "response_format": prompt.response_format(sorted(self.labels)),
        }

    def questions(self, examples: Iterable[Example]) -> list[str]:
        """The distinct texts of the examples' windows. Each costs one request."""
        parts = (w.text for e in examples for w in prompt.windows(e.text, self.llm.window))
        return list(dict.fromkeys(parts))


def examples_file(cache: Path, name: str | None) -> Path:
    return cache / f"examples-{digest(name)}.json"


def _trust_file(endpoint: Endpoint) -> Path:
    return cache_folder() / "trusted" / digest([endpoint.url, endpoint.key_env])


def trust(endpoint: Endpoint) -> None:
    """Record that this user has run a manifest with this URL and this key's variable."""
    try:
        write_json(_trust_file(endpoint), endpoint.model_dump(include={"url", "key_env"}))
    except OSError as error:
        log.warning("%s. To load this model, set %s=%s.", error, TRUST, endpoint.url)


def _require_trust(endpoint: Endpoint, folder: Path) -> None:
    """A folder may come from anyone, so it cannot choose where texts and secrets go."""
    named = (url.rstrip("/") for url in os.environ.get(TRUST, "").split())
    if endpoint.url not in named and not _trust_file(endpoint).is_file():
        secret = f" and the value of {endpoint.key_env}" if endpoint.key_env else ""
        raise InputError(
            f"{folder} would send your texts{secret} to {endpoint.url}, and you have run no "
            f"manifest here that does so. If you want that, set {TRUST} to that address."
        )


@dataclass(frozen=True)
class Answers:
    """A language model's answers to some windows."""

    model: LanguageModel
    replies: Replies
    # By each window's text. A window that is missing here is unknown.
    placed: Mapping[str, Placed]

    @classmethod
    def of(cls, model: LanguageModel, replies: Replies) -> "Answers":
        names = {label.casefold(): label for label in model.labels} | {n: n for n in model.labels}
        placed = {}
        for text, content in replies.contents.items():
            if (pairs := prompt.read_reply(content)) is not None:
                named = [(m, names.get(n) or names.get(n.strip().casefold())) for m, n in pairs]
                known = [(mention, label) for mention, label in named if label]
                # Labels that are all foreign show that the task was not understood.
                if known or not pairs:
                    placed[text] = place(text, known, model.nested)
                    placed[text].dropped += len(pairs) - len(known)
        return cls(model, replies, placed)

    def label(self, example: Example) -> Example:
        spans: list[Span] = []
        unknown: list[Unknown] = []
        windows = list(prompt.windows(example.text, self.model.llm.window))
        if windows and not any(window.text in self.placed for window in windows):
            return replace(example.with_spans(()), unknown=(Unknown(0, len(example.text)),))
        for text, offset, start, end in windows:
            if (placed := self.placed.get(text)) is None:
                joins = unknown and unknown[-1].end >= start
                unknown.append(Unknown(unknown.pop().start if joins else start, end))
                continue
            moved = (Span(s.start + offset, s.end + offset, s.label, s.score) for s in placed.spans)
            spans += (span for span in moved if start <= span.start < end)
            gaps = (Unknown(u.start + offset, u.end + offset) for u in placed.unknown)
            unknown += (gap for gap in gaps if start <= gap.start < end)
        spans.sort(key=lambda span: span.start - span.end)
        kept = in_reading_order(resolve_conflicts(spans, self.model.nested)[0])
        return name_mentions(replace(example.with_spans(kept), unknown=tuple(unknown)))

    @property
    def counts(self) -> dict[str, int]:
        contents, failures = self.replies.contents, self.replies.failures
        return {
            "requests": len(contents) + len(failures),
            "failed": len(failures),
            "unusable": len(contents) - len(self.placed),
            "dropped_mentions": sum(placed.dropped for placed in self.placed.values()),
        }

    def warn(self, name: str) -> None:
        counts = self.counts
        if failures := [*self.replies.failures.values()]:
            note = "%s: %s failed, so their texts are unknown until the next run. %s"
            log.warning(note, name, count(counts["failed"], "request"), failures[-1])
        if counts["unusable"]:
            log.warning(
                "%s: %s of %s replies were cut off, refused or malformed, so their texts are "
                "unknown. If they are many, raise `llm.max_tokens` or try another model.",
                *(name, f"{counts['unusable']:,}", f"{len(self.replies.contents):,}"),
            )
        if dropped := counts["dropped_mentions"]:
            note = "%s: dropped, as not in the text or of no known label: %s."
            log.warning(note, name, count(dropped, "mention"))


def ask(
    model: LanguageModel,
    shown: Sequence[Message],
    texts: Collection[str],
    cache: Path | None,
    check_stop: Callable[[], None] = lambda: None,
) -> Answers:
    bodies = {text: model.request(shown, text) for text in texts}
    return Answers.of(model, Chat(model.llm, cache).ask(bodies, check_stop))


class LlmPredictor(Predictor):
    """Sends at most `max_requests` new requests in its life, and refuses what would take more."""

    is_remote = True

    def __init__(self, model: LanguageModel, shown: Sequence[Message], cache: Path | None) -> None:
        self._model, self._shown, self._cache, self._sent = model, shown, cache, 0
        self.labels, self.nested = tuple(sorted(model.labels)), model.nested

    def stream(self, examples: Iterable[Example]) -> Iterator[Example]:
        """All in one batch, so that too many texts are refused before any is sent."""
        yield from self.predict_batch(list(examples))

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        model, texts = self._model, self._model.questions(examples)
        chat, left = Chat(model.llm, self._cache), model.llm.max_requests - self._sent
        new = sum(not chat.cached(model.request(self._shown, text)) for text in texts)
        if new > left:
            raise InputError(
                f"these texts need {count(new, 'request')} to {model.llm.url}, and "
                f"`llm.max_requests` leaves {left:,}. Give fewer texts, or raise it in the "
                "manifest and run that again."
            )
        self._sent += new
        answers = ask(model, self._shown, texts, self._cache)
        answers.warn(model.llm.model)
        return list(map(answers.label, examples))
