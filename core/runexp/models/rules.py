"""A rule-based model: lexicons and regular expressions."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import regex

from runexp.atomic import write_text
from runexp.data.teaching import usual_endings
from runexp.errors import InputError
from runexp.logs import log
from runexp.models.base import Predictor
from runexp.models.description import Description, write_description
from runexp.records import Example, Span
from runexp.text.edges import tidy_spans
from runexp.text.folding import fold
from runexp.text.merging import in_reading_order, resolve_conflicts
from runexp.text.positions import PositionRule, find_positions

ENTRIES = "lexicon.json"
# The timeout of one pattern on one text. It grows by as much for each 100,000 characters.
PATTERN_SECONDS = 2.0
# A label is one of proper names if texts capitalise this share of its entries. An entry of such a
# label is also an ordinary word if this share of its matches are in lower case.
PROPER_SHARE, ORDINARY_SHARE = 0.3, 0.25
# An entry in capitals of up to this length is an abbreviation.
LONGEST_ABBREVIATION = 4
_SPACE_BY_PUNCTUATION = regex.compile(r" (?!\w)|(?<!\w) ")
_SENTENCE_START = regex.compile(r"(?<=(?:^|[.!?\n])\W*)")


class RuleModel(Description):
    """The patterns are stored here, and the lexicon in `lexicon.json`."""

    runtime: Literal["rules"] = "rules"
    labels: tuple[str, ...]
    patterns: dict[str, tuple[str, ...]]
    ignore_case: bool
    positions: PositionRule
    # Whether entries also match in another case, spacing or Unicode form.
    loose: bool = False
    # The entries that even then need a capital, as "May" does.
    capitalised: tuple[str, ...] = ()

    def key(self, name: str) -> str:
        """The form in which the lexicon has a name."""
        if not self.loose:
            return _normalise(name, self.ignore_case)
        return _SPACE_BY_PUNCTUATION.sub("", _normalise(fold(name)[0], ignore_case=True))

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
        for entry in set(map(model.key, entries)) - {""}:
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


def read_names(folder: Path) -> dict[str, list[str]]:
    """The entries of each label, if the model in `folder` has a lexicon."""
    return json.loads((folder / ENTRIES).read_bytes()) if (folder / ENTRIES).is_file() else {}


def ambiguous_entries(
    model: RuleModel, lexicon: Mapping[str, Sequence[str]], matched: Iterable[Example]
) -> set[str]:
    """The entries that need a capital, since they are or may be ordinary words too.

    Those are short abbreviations, proper names that `matched` often has in lower case, and the
    usual endings of other entries.
    """
    forms: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for text, span in ((e.text, span) for e in matched for span in e.spans or ()):
        mention = text[span.start : span.end]
        if mention.islower() or _shows_a_name(text, span.start, span.end):
            form = "lower" if mention.islower() else "title" if mention.istitle() else "other"
            forms[span.label, model.key(mention)][form] += 1
    endings = {ending for names in lexicon.values() for ending in usual_endings(names)}
    keys = {model.key(name) for names in lexicon.values() for name in names} if endings else set()
    ambiguous = keys.intersection(map(model.key, endings))
    for label, names in lexicon.items():
        seen = {key: counts for (owner, key), counts in forms.items() if owner == label}
        if sum(n["title"] > n["lower"] for n in seen.values()) >= PROPER_SHARE * len(seen):
            ambiguous |= {key for key, n in seen.items() if n["lower"] > ORDINARY_SHARE * n.total()}
        if 2 * len(capitals := [name for name in names if name.isupper()]) < len(names):
            short = (name for name in capitals if len(name) <= LONGEST_ABBREVIATION)
            ambiguous |= {model.key(name) for name in short if name.isalpha()}
    return ambiguous


def _shows_a_name(text: str, start: int, end: int) -> bool:
    """Whether that stretch has a capital that an ordinary word would not have there."""
    if _SENTENCE_START.match(text, start):
        start += 1
    return any(map(str.isupper, text[start:end])) and not text.isupper()


class RulePredictor(Predictor):
    """Where matches overlap, prefer the longest, then the earliest, then the lexicon's."""

    is_light = True

    def __init__(self, description: RuleModel, folder: Path) -> None:
        import ahocorasick

        self._rules, self.labels = description, description.labels
        self._capitalised = frozenset(description.capitalised)
        self._patterns = [
            (label, compile_pattern(pattern, description.ignore_case))
            for label, patterns in description.patterns.items()
            for pattern in patterns
        ]
        self._automaton = ahocorasick.Automaton(ahocorasick.STORE_INTS)
        for label, entries in read_names(folder).items():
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
            predicted.append(tidy_spans(example.with_spans(spans)))
        return predicted

    def _look_up(self, text: str) -> Iterator[Span]:
        if not len(self._automaton):
            return
        text, sources = fold(text) if self._rules.loose else (text, None)
        offsets = find_positions(text, self._rules.positions)
        starts, ends = {start for start, _ in offsets}, {end for _, end in offsets}
        normal, original = self._normalised(text)
        for last, value in self._automaton.iter(normal):
            length, number = divmod(value, len(self.labels))
            start, end = original[last + 1 - length], original[last] + 1
            is_ambiguous = normal[last + 1 - length : last + 1] in self._capitalised
            if (
                start in starts
                and end in ends
                and (not is_ambiguous or _shows_a_name(text, start, end))
            ):
                start, end = (sources[start][0], sources[end - 1][1]) if sources else (start, end)
                yield Span(start, end, self.labels[number], 1.0)

    def _normalised(self, text: str) -> tuple[str, list[int]]:
        """The text in the lexicon's form, and the offset in `text` of each of its characters."""
        original: list[int] = []
        at = 0
        for word in text.split():
            at = text.index(word, at)
            original += range(at, at + len(word) + 1)
            at += len(word)
        normal = _normalise(text, self._rules.ignore_case or self._rules.loose)
        if not self._rules.loose:
            return normal, original
        spaces = {match.start() for match in _SPACE_BY_PUNCTUATION.finditer(normal)}
        kept = [offset for at, offset in enumerate(original) if at not in spaces]
        return _SPACE_BY_PUNCTUATION.sub("", normal), kept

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
