"""A model of lexicons and patterns. Nothing here imports torch."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import regex

from runexp.atomic import write_text
from runexp.errors import InputError
from runexp.models.folder import RuleModel, write_description
from runexp.models.predictor import Model
from runexp.records import Example, Span
from runexp.text.merging import in_reading_order, resolve_conflicts
from runexp.text.positions import find_positions

log = logging.getLogger("runexp")

ENTRIES = "lexicon.json"
# A pattern may take so many seconds on a text, and as many again for each 100,000 characters.
PATTERN_SECONDS = 2.0


def compile_pattern(pattern: str, ignore_case: bool = False) -> regex.Pattern:
    if "\b" in pattern:
        raise InputError(
            r"in double quotes, \b is a backspace. Put the pattern in 'single quotes'."
        )
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError) as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}. Mend it.") from error


def _plain(text: str, ignore_case: bool) -> str:
    """With one space between words. Folding keeps each letter's place, which lower() would not."""
    text = " ".join(text.split())
    return text.replace("İ", "i").lower().replace("ς", "σ") if ignore_case else text


def save_rules(folder: Path, model: RuleModel, lexicon: Mapping[str, Iterable[str]]) -> None:
    """An entry that has several labels takes the first."""
    labels: dict[str, str] = {}
    shared: Counter[tuple[str, str]] = Counter()
    for label, entries in lexicon.items():
        for entry in {_plain(entry, model.ignore_case) for entry in entries} - {""}:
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


class Rules(Model):
    """Of matches that overlap, the longest stays, then the earliest, and then a lexicon's."""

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
                # One integer holds its length and its label, which saves an object for each entry.
                self._automaton.add_word(entry, len(entry) * len(self.labels) + number)
        self._automaton.make_automaton()

    def _label(self, examples: Sequence[Example]) -> list[Example]:
        labelled = []
        for example in examples:
            found = [*self._look_up(example.text), *self._match(example)]
            found.sort(key=lambda span: (span.start - span.end, span.start))
            spans = in_reading_order(resolve_conflicts(found, nested=False)[0])
            labelled.append(replace(example, spans=spans, candidates=(), absent_labels=()))
        return labelled

    def _look_up(self, text: str) -> Iterator[Span]:
        if not len(self._automaton):
            return
        offsets = find_positions(text, self._rules.positions)
        starts, ends = {start for start, _ in offsets}, {end for _, end in offsets}
        # For each character of the plain text, its place in the real one.
        places: list[int] = []
        at = 0
        for word in text.split():
            at = text.index(word, at)
            places += range(at, at + len(word) + 1)
            at += len(word)
        for last, value in self._automaton.iter(_plain(text, self._rules.ignore_case)):
            length, number = divmod(value, len(self.labels))
            start, end = places[last + 1 - length], places[last] + 1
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
            yield from (Span(own.start(), own.end(), label, 1.0) for own in matches if own[0])
