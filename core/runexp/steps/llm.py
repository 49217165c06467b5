"""[models.NAME] with `llm`: a language model, which is asked about each text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from runexp.atomic import write_json
from runexp.data.corpus import Corpus
from runexp.digests import digest
from runexp.errors import InputError, RunError, count, explain_missing_dependency
from runexp.logs import log
from runexp.models import prompt
from runexp.models.description import write_description
from runexp.models.folder import metadata
from runexp.models.llm import REPLIES, Answers, LanguageModel, ask, examples_file, trust
from runexp.models.prompt import Message
from runexp.records import Example, Span, Splits
from runexp.steps.context import Report, StepContext
from runexp.steps.model import GivenModel
from runexp.steps.splits import Dataset, Datasets
from runexp.text.normalising import identity
from runexp.text.sampling import choose, expected_mistakes, varied

POOL = "unlabelled"
# The most characters of a few-shot example, since every request pays for them.
EXAMPLE_LENGTH = 500
# The doubted texts are chosen for variety from this many times their number.
SHORTLIST = 5


class LlmStep(GivenModel):
    """Asks about all of dev and test, and about as much of `unlabelled` as its cap leaves."""

    chosen_by = ("llm",)
    has_unknown_data = True

    @cached_property
    def _model(self) -> LanguageModel:
        assert self.settings.llm is not None
        return LanguageModel(llm=self.settings.llm, labels=self.settings.labels)

    @cached_property
    def _examples(self) -> dict[int, list[Message]]:
        """By the corpus's identity, since every plan of the step needs them."""
        return {}

    def _shown(self, corpus: Corpus) -> list[Message]:
        if id(corpus) not in self._examples:
            rows = few_shot(corpus.splits, self._model.labels, self._model.llm.examples)
            self._examples[id(corpus)] = [m for row in rows for m in prompt.demonstration(row)]
        return self._examples[id(corpus)]

    def _questions(self, datasets: Datasets) -> tuple[list[str], list[str]]:
        """The windows that must be asked, and the other windows of `unlabelled`."""

        def make() -> tuple[list[str], list[str]]:
            splits = dict(datasets.of(self).splits)
            pool = self._model.questions(splits.pop(POOL, ()))
            required = dict.fromkeys(self._model.questions(e for s in splits.values() for e in s))
            return list(required), [text for text in pool if text not in required]

        return datasets.shared((self, "questions"), make)

    def source_labels(self, datasets: Datasets) -> Collection[str]:
        return self.settings.labels.keys()

    def resolved_defaults(self, dataset: Dataset) -> dict[str, Any]:
        # Its splits share the cap, so each one's texts bear on what is asked of the others.
        return {
            "texts": {name: split.texts_digest for name, split in dataset.splits.items()},
            "examples": digest(self._shown(dataset.corpus)),
            "nested": dataset.corpus.label_kind == "nested spans",
        }

    def describe(self, datasets: Datasets) -> Iterator[str]:
        model, shown = self._model, self._shown(datasets.corpus(self))
        llm, (required, pool) = model.llm, self._questions(datasets)
        taken = min(len(pool), llm.max_requests - len(required))
        fixed = "".join(message["content"] for message in prompt.messages(model.labels, shown, ""))
        tokens = (len(required) + taken) * prompt.estimate_tokens(fixed)
        tokens += sum(map(prompt.estimate_tokens, required))
        tokens += taken and taken * fmean(map(prompt.estimate_tokens, pool))
        secret = f", with the key in {llm.key_env}" if llm.key_env else ""
        yield f"Sends texts to {llm.url}{secret}, for the language model {llm.model}."
        yield (
            f"{count(len(required) + taken, 'request')} (the cap is {llm.max_requests:,}), with "
            f"about {round(tokens):,} tokens of input. Those in the cache are not sent again."
        )
        if taken < len(pool):
            order = f", then those that {self.settings.doubts} doubts" * bool(self.settings.doubts)
            yield (
                f"Of {POOL}, it asks about {taken:,} of {len(pool):,} texts or windows: "
                f"the most varied{order}. The rest stay unknown."
            )
        if shown:
            yield f"Each request shows {count(len(shown) // 2, 'labelled row')} of train."
        yield from super().describe(datasets)

    def check(self, datasets: Datasets) -> None:
        if datasets.corpus(self).task == "classes":
            raise InputError("`llm` finds spans inside texts, and this corpus has classes.")
        needed, cap = len(self._questions(datasets)[0]), self._model.llm.max_requests
        splits = datasets.of(self).splits
        if needed > cap:
            raise InputError(
                f"{' and '.join(name for name in splits if name != POOL)} would take "
                f"{count(needed, 'request')}, and `llm.max_requests` is {cap:,}. Raise it, or "
                "name fewer splits in `splits`."
            )
        if student := self.settings.doubts:
            own, theirs = splits.get(POOL), datasets.named(student).splits.get(POOL)
            if not own or not theirs or own.texts_digest != theirs.texts_digest:
                raise InputError(
                    f"`doubts` needs this step and {student} to predict the same {POOL} split. "
                    "Give both one, or remove the key."
                )
        super().check(datasets)

    def prepare(self, datasets: Datasets) -> None:
        with explain_missing_dependency():
            import_module("openai")

    def _chosen(self, context: StepContext) -> list[str]:
        """The windows to ask about. The cache has no say in this."""
        required, pool = self._questions(context.datasets)
        cap, student = self._model.llm.max_requests, self.settings.doubts
        if len(required) + len(pool) <= cap:
            return required + pool
        first = varied(pool, max((cap // 2 if student else cap) - len(required), 0))
        if not student:
            return required + first
        doubted = _by_window(context.needs[student].predicted(POOL), self._model.llm.window)
        rest = map(doubted.__getitem__, set(pool) - set(first))
        ranked = sorted(rest, key=lambda e: (-expected_mistakes(e), digest(e.text)))
        n, asked = cap - len(required) - len(first), (Example("", text) for text in first)
        return required + first + [e.text for e in choose(ranked[: SHORTLIST * n], asked, n)]

    def _ask(self, context: StepContext) -> Answers:
        dataset, cache = context.datasets.of(self), context.workspace.root.parent / REPLIES
        if shown := self._shown(dataset.corpus):
            write_json(examples_file(cache, digest(shown)), shown)
        nested = self.resolved_defaults(dataset)["nested"]
        examples = digest(shown) if shown else None
        model = self._model.model_copy(update={"nested": nested, "examples": examples})
        trust(model.llm)
        answers = ask(model, shown, self._chosen(context), cache, context.resources.stop.check)
        requests, cached = count(answers.counts["requests"], "request"), answers.replies.cached
        log.info("%s: %s, of which the cache had %s", self.name, requests, f"{cached:,}")
        answers.warn(self.name)
        return answers

    def compute(self, context: StepContext) -> Report:
        datasets, answers = context.datasets, self._ask(context)
        splits = datasets.of(self).splits
        predicted = {name: list(map(answers.label, split)) for name, split in splits.items()}
        context.workspace.write_predictions(predicted)
        pool = predicted.get(POOL, ())
        if left := sum(bool(example.unknown) for example in pool):
            note = "%s: %s of %s in %s are wholly or partly unknown"
            log.info(note, self.name, f"{left:,}", count(len(pool), "text"), POOL)
        taught = [([span.key for span in e.spans or ()], e.unknown) for e in pool]
        state = digest([taught, sorted(answers.replies.failures)])
        folder = context.workspace.output / "model"
        write_description(folder, answers.model.model_copy(update={"answers": state}))
        report = metadata(folder, datasets.manifest.registry) | {"metrics": {"llm": answers.counts}}
        if failed := answers.counts["failed"]:
            report["retry"] = f"{count(failed, 'request')} failed last time"
        return report

    def predict(self, context: StepContext, model: Path, splits: Splits) -> None:
        """Only needed if stored predictions were lost. These would be kept, so none may fail."""
        answers = self._ask(context)
        if answers.replies.failures:
            raise RunError("some requests failed. Run the same command again.")
        predicted = {name: list(map(answers.label, split)) for name, split in splits.items()}
        context.workspace.write_predictions(predicted)


def few_shot(splits: Splits, labels: Collection[str], n: int) -> list[Example]:
    """Up to `n` short, fully labelled texts of train that show as many labels as they can.

    They are tried in the order of their hashes, so that a new row seldom changes the prompt.
    """
    scored = {identity(e.text, ()) for name in ("dev", "test") for e in splits.get(name, ())}
    rows = []
    for row in splits.get("train", ()) if n else ():
        if not (row.unknown or row.partial or identity(row.text, ()) in scored):
            spans = [s for s in row.spans or () if s.label in labels and s.subject is None]
            windows = prompt.windows(row.text, EXAMPLE_LENGTH)
            rows += [_cut(row.text, spans, window.start, window.end) for window in windows]
    distinct = {row.text: row for row in rows if row.spans}
    waiting = [distinct[text] for text in sorted(distinct, key=digest)]
    chosen, missing = list[Example](), set(labels)
    while waiting and len(chosen) < n:
        best = max(waiting, key=lambda row: len(missing & {s.label for s in row.spans or ()}))
        missing -= {span.label for span in best.spans or ()}
        chosen.append(waiting.pop(waiting.index(best)))
    return chosen


def _cut(text: str, spans: Sequence[Span], start: int, end: int) -> Example:
    """That stretch of a labelled text. It is unlabelled if a span crosses one of its ends."""
    inside = [span for span in spans if span.start < end and start < span.end]
    if any(span.start < start or end < span.end for span in inside):
        return Example("", text[start:end])
    moved = (replace(span, start=span.start - start, end=span.end - start) for span in inside)
    return Example("", text[start:end], tuple(moved))


def _by_window(predicted: Sequence[Example], size: int) -> Mapping[str, Example]:
    """Each window's text, with the spans and candidates that lie in it."""
    found: dict[str, Example] = {}
    for example in predicted:
        spans = (*(example.spans or ()), *example.candidates)
        for text, offset, _, _ in prompt.windows(example.text, size):
            inside = [s for s in spans if offset <= s.start and s.end <= offset + len(text)]
            moved = (Span(s.start - offset, s.end - offset, s.label, s.score) for s in inside)
            found.setdefault(text, Example("", text, tuple(moved)))
    return found
