"""Inferring a file's offset convention: the unit, the length of CRLF, and inclusive ends."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

from runexp.api import InputError
from runexp.api.formats import Source, cuts_word, setting, show
from runexp_plugins.formats.records.dialects import DOCCANO, EXACT, NATIVE, Dialect, RawSpan
from runexp_plugins.formats.records.raw import RawRecord

# Each aspect of the convention is inferred from this many spans that depend on it.
SAMPLE_SPANS = 2000
# If no span has a mention, this share of the spans' boundaries must agree.
CONSENSUS = 0.9

_WORDING = {
    "exclusive": "ends are exclusive",
    "inclusive": "ends are inclusive",
    "characters": "offsets count characters",
    "utf16": "offsets count UTF-16 units",
    "tokens": "offsets count tokens",
    "one": "offsets count CRLF as one character",
    "two": "offsets count CRLF as two characters",
}

Place = tuple[int, int]
Choices = tuple[str, ...]


class Convention(NamedTuple):
    """An offset convention. ReadOptions and Dialect have fields of the same names."""

    offsets: str
    crlf: str
    ends: str


class OffsetResolver:
    """Converts offsets to characters. Each aspect is inferred once, when a span needs it."""

    def __init__(self, source: Source, look_ahead: Callable[[], Iterator[RawRecord]]) -> None:
        self._source, self._look_ahead = source, look_ahead
        self._answers: dict[tuple[Dialect, Choices], str] = {}

    def place(self, record: RawRecord, span: RawSpan) -> Place:
        """The span's start and exclusive end, in characters."""
        if span.dialect is EXACT:
            return span.start, span.end
        aspects = zip(Convention._fields, self._choices(record, span), strict=True)
        convention = Convention(*(self._answer(*aspect, record, span) for aspect in aspects))
        findings = self._source.findings
        findings["ends"] = convention.ends
        if convention.offsets != "characters" or "offsets" not in findings:
            findings["offsets"] = convention.offsets
        place = _place(record, span, convention)
        if place is None or not (_is_exact(record, span, place) or _is_close(record, span, place)):
            raise self._mismatch(record, span, convention)
        return place

    def _choices(self, record: RawRecord, span: RawSpan) -> tuple[Choices, Choices, Choices]:
        """For each aspect, the values that would give this span different offsets."""
        options = self._source.options
        if record.is_runexp_task:
            # doccano's grapheme mode, and tasks that older releases wrote, count CRLF as one.
            is_doccano = span.dialect is DOCCANO
            unit = options.offsets or ("utf16" if is_doccano else "characters")
            is_ambiguous = is_doccano and record.first_crlf < span.end and not options.crlf
            is_ambiguous = is_ambiguous and [span.start, span.end] not in record.written
            return (
                (unit,),
                ("two", "one") if is_ambiguous else (options.crlf or "two",),
                ("exclusive",),
            )
        last = span.end + (span.dialect.ends != "exclusive")
        units: Choices = ("characters",)
        if options.offsets or span.dialect.offsets == "tokens":
            units = (options.offsets or "tokens",)
        elif record.countable and len(record.tokens or ()) != len(record.text):
            units = ("tokens", "characters")
        elif record.first_astral < last:
            units = ("characters", "utf16")
        crlf = ("two", "one") if record.first_crlf < last and units != ("tokens",) else ("two",)
        ends = (options.ends,) if options.ends else ("exclusive", "inclusive")
        return units, (options.crlf,) if options.crlf else crlf, ends

    def _conventions(self, record: RawRecord, span: RawSpan) -> Iterator[Convention]:
        return map(Convention._make, product(*self._choices(record, span)))

    def _answer(self, aspect: str, choices: Choices, record: RawRecord, span: RawSpan) -> str:
        if len(choices) == 1:
            return choices[0]
        key = span.dialect, choices
        if key not in self._answers:
            self._answers[key] = self._infer(aspect, choices, record, span)
        return self._answers[key]

    def _infer(self, aspect: str, choices: Choices, record: RawRecord, span: RawSpan) -> str:
        note = self._source.note
        mentions, hints = self._votes(aspect, choices, span.dialect)
        if mentions:
            [(answer, _)] = mentions.most_common(1)
            note(f"{_WORDING[answer]}, as the mentions show")
            return answer
        usual: str | None = getattr(span.dialect, aspect)
        counts_tokens = "tokens" in self._choices(record, span)[0]
        if aspect == "offsets" and counts_tokens:
            usual = None if record.has_text else "tokens"
        [(hinted, votes)] = hints.most_common(1) or [("", 0)]
        agreed = votes > 0 and votes >= CONSENSUS * hints.total()
        # A tool's default overrides boundary evidence, except for token offsets, which have no
        # standard, and for CRLF, which changes when files are copied.
        is_loose = counts_tokens if aspect == "ends" else aspect == "crlf"
        if agreed and (
            usual is None or (is_loose and (counts_tokens or span.dialect is not NATIVE))
        ):
            note(f"{_WORDING[hinted]}, as only then do the spans fit their texts")
            return hinted
        if usual is None:
            conventions = list(self._conventions(record, span))
            if not _fitting(record, span, conventions):
                raise self._mismatch(record, span, conventions[0])
            raise self._source.error(
                span.line or record.line,
                f"{record.prefix}nothing in the file shows whether "
                f"{' or '.join(_WORDING[choice] for choice in choices)}, and the span "
                f"{span.start}-{span.end} ({span.label}) depends on it. "
                f"Set {setting(aspect, '|'.join(choices))}.",
            )
        if agreed and hinted != usual:
            note(
                f"read as if {_WORDING[usual]}, but the spans fit their texts better if "
                f"{_WORDING[hinted]}. If so, set {setting(aspect, hinted)}",
                warn=True,
            )
        elif span.dialect is not NATIVE or counts_tokens:
            note(f"no mentions to check by, so it is assumed that {_WORDING[usual]}")
        return usual

    def _votes(
        self, aspect: str, choices: Choices, dialect: Dialect
    ) -> tuple[Counter[str], Counter[str]]:
        """Count the spans that fit only one choice: by their mentions, and by their boundaries."""
        mentions: Counter[str] = Counter()
        hints: Counter[str] = Counter()
        relevant = (
            (record, span)
            for record in self._look_ahead()
            for whole in record.spans or ()
            for span in whole.unknown or [whole]
            if span.dialect is dialect and span.label and choices in self._choices(record, span)
        )
        for record, span in islice(relevant, SAMPLE_SPANS):
            conventions = list(self._conventions(record, span))
            if aspect != "ends" and span.mention is None and not self._source.options.ends:
                # Without a mention, an unusual end would let a wrong unit seem to fit.
                conventions = [
                    r
                    for r in conventions
                    if dialect.ends in (None, r.ends) or r.offsets == "tokens"
                ]
            places = _fitting(record, span, conventions)
            if aspect == "crlf":
                # Counting one more CRLF has the same effect as an inclusive end. Prefer the
                # default.
                places = {r: p for r, p in places.items() if r.ends == dialect.ends} or places
            fitting = {getattr(convention, aspect) for convention in places}
            aligned = {
                getattr(r, aspect) for r, place in places.items() if _is_aligned(record, place)
            }
            if len(fitting) == 1:
                (hints if span.mention is None else mentions).update(fitting)
            elif len(aligned) == 1:
                hints.update(aligned)
        return mentions, hints

    def _mismatch(self, record: RawRecord, span: RawSpan, convention: Convention) -> InputError:
        if place := _place(record, span, convention):
            found = record.text[slice(*place)]
            cause = f"says {show(span.mention)}, but the text there is {show(found)}"
        elif convention.offsets == "tokens":
            cause = f"is empty or outside its {len(record.tokens or ())} tokens"
        else:
            cause = f"is empty or outside its text, which has {len(record.text)} characters"
        others = product(
            ("characters", "utf16", "tokens"), ("two", "one"), ("exclusive", "inclusive")
        )
        remedies = [
            setting(aspect, answer)
            for other in _fitting(record, span, list(map(Convention._make, others)))
            for aspect, answer, taken in zip(Convention._fields, other, convention, strict=True)
            if answer != taken and other._replace(**{aspect: taken}) == convention
        ]
        return self._source.error(
            span.line or record.line,
            f"{record.prefix}the span {span.start}-{span.end} ({span.label}) {cause}. As the file "
            f"is read, {_WORDING[convention.offsets]} from 0 and {_WORDING[convention.ends]}. "
            f"Mend the span{f', or if all are so, set {remedies[0]}' if remedies else ''}.",
        )


def _place(record: RawRecord, span: RawSpan, convention: Convention) -> Place | None:
    start, end = span.start, span.end + (convention.ends == "inclusive")
    if not 0 <= start < end:
        return None
    if convention.offsets == "tokens":
        tokens = record.tokens or ()
        return (tokens[start][0], tokens[end - 1][1]) if end <= len(tokens) else None
    if convention.offsets == "utf16" or convention.crlf == "one":
        places = record.characters_at(convention.offsets == "utf16", convention.crlf == "one")
        return (places[start], places[end]) if start in places and end in places else None
    return (start, end) if end <= len(record.text) else None


def _fitting(
    record: RawRecord, span: RawSpan, conventions: list[Convention]
) -> dict[Convention, Place]:
    """The conventions that give the span's mention: exactly if any does, else up to whitespace."""
    places = {
        convention: place
        for convention in conventions
        if (place := _place(record, span, convention))
    }
    exact = {r: place for r, place in places.items() if _is_exact(record, span, place)}
    return exact or {r: place for r, place in places.items() if _is_close(record, span, place)}


def _is_exact(record: RawRecord, span: RawSpan, place: Place) -> bool:
    return span.mention is None or span.mention == record.text[place[0] : place[1]]


def _is_close(record: RawRecord, span: RawSpan, place: Place) -> bool:
    """Compare without whitespace, which browsers collapse and Label Studio escapes."""
    found, mention = "".join(record.text[place[0] : place[1]].split()), span.mention or ""
    return found in ("".join(mention.split()), "".join(mention.replace("\\n", "").split()))


def _is_aligned(record: RawRecord, place: Place) -> bool:
    """Whether the place cuts no token or word, and has no space at either end."""
    text, (start, end) = record.text, place
    if record.countable:
        return start in record.edges[0] and end in record.edges[1]
    return not (cuts_word(text, place) or text[start].isspace() or text[end - 1].isspace())
