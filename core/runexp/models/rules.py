"""A rule-based model: lexicons and regular expressions."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import regex

from runexp.atomic import write_text
from runexp.errors import InputError
from runexp.logs import log
from runexp.models.base import Predictor
from runexp.models.description import Description, write_description
from runexp.records import Example, Span
from runexp.text.merging import in_reading_order, resolve_conflicts
from runexp.text.positions import PositionRule, find_positions

ENTRIES = "lexicon.json"
# The timeout of one pattern on one text. It grows by as much for each 100,000 characters.
PATTERN_SECONDS = 2.0


class RuleModel(Description):
    """The patterns are stored here, and the lexicon in `lexicon.json`."""

    runtime: Literal["rules"] = "rules"
    labels: tuple[str, ...]
    patterns: dict[str, tuple[str, ...]]
    ignore_case: bool
    positions: PositionRule

    def open(self, folder: Path, members: Sequence[Predictor]) -> Predictor:
        return RulePredictor(self, folder)


def compile_pattern(pattern: str, ignore_case: bool = False) -> regex.Pattern:
    if "\b" in pattern:
        raise InputError(
            r"in double quotes, \b is a backspace. Put the pattern in 'single quotes'."
        )
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError) as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}. Mend it.") from error


def _normalise(text: str, ignore_case: bool) -> str:
    """Collapse whitespace and fold case. Unlike plain lower(), folding never changes the length."""
    text = " ".join(text.split())
    return text.replace("İ", "i").lower().replace("ς", "σ") if ignore_case else text


def save_rules(folder: Path, model: RuleModel, lexicon: Mapping[str, Iterable[str]]) -> None:
    """Write the model's folder. An entry that is listed under several labels gets the first."""
    labels: dict[str, str] = {}
    shared: Counter[tuple[str, str]] = Counter()
    for label, entries in lexicon.items():
        for entry in {_normalise(entry, model.ignore_case) for entry in entries} - {""}:
            if labels.setdefault(entry, label) != label:
                shared[labels[entry], label] += 1
    for (first, other), number in shared.items():
        note = "entries of both %s and %s take %s, which comes first: %d"
        log.warning(note, first, other, first, number)
    grouped: dict[str, list[str]] = {label: [] for label in lexicon}
    for entry in sorted(labels):
        grouped[labels[entry]].append(entry)
    write_text(folder / ENTRIES, [json.dumps(grouped, ensure_ascii=False, indent=0)])
    write_description(folder, model)


class RulePredictor(Predictor):
    """Where matches overlap, prefer the longest, then the earliest, then the lexicon's."""

    def __init__(self, description: RuleModel, folder: Path) -> None:
        import ahocorasick

        self._rules, self.labels = description, description.labels
        self._patterns = [
            (label, compile_pattern(pattern, description.ignore_case))
            for label, patterns in description.patterns.items()
            for pattern in patterns
        ]
        self._automaton = ahocorasick.Automaton(ahocorasick.STORE_INTS)
        for label, entries in json.loads((folder / ENTRIES).read_bytes()).items():
            number = self.labels.index(label)
            for entry in entries:
                # Pack length and label into one integer, to avoid a Python object for each entry.
                self._automaton.add_word(entry, len(entry) * len(self.labels) + number)
        self._automaton.make_automaton()

    def predict_batch(self, examples: Sequence[Example]) -> list[Example]:
        predicted = []
        for example in examples:
            found = [*self._look_up(example.text), *self._match(example)]
            found.sort(key=lambda span: (span.start - span.end, span.start))
            spans = in_reading_order(resolve_conflicts(found, nested=False)[0])
            predicted.append(example.with_spans(spans))
        return predicted

    def _look_up(self, text: str) -> Iterator[Span]:
        if not len(self._automaton):
            return
        offsets = find_positions(text, self._rules.positions)
        starts, ends = {start for start, _ in offsets}, {end for _, end in offsets}
        # The original offset of each character of the normalised text.
        original: list[int] = []
        at = 0
        for word in text.split():
            at = text.index(word, at)
            original += range(at, at + len(word) + 1)
            at += len(word)
        for last, value in self._automaton.iter(_normalise(text, self._rules.ignore_case)):
            length, number = divmod(value, len(self.labels))
            start, end = original[last + 1 - length], original[last] + 1
            if start in starts and end in ends:
                yield Span(start, end, self.labels[number], 1.0)

    def _match(self, example: Example) -> Iterator[Span]:
        seconds = PATTERN_SECONDS * (1 + len(example.text) / 100_000)
        for label, pattern in self._patterns:
            try:
                matches = list(pattern.finditer(example.text, timeout=seconds))
            except TimeoutError as error:
                raise InputError(
                    f"the pattern of {label}, {pattern.pattern!r}, was stopped after {seconds:.0f} "
                    f"s on the record with id {example.id}. It probably backtracks without end: "
                    "avoid a repeat inside a repeat, or make one possessive, as in `a++`."
                ) from error
            yield from (Span(m.start(), m.end(), label, 1.0) for m in matches if m[0])
