"""Settling what a file's offsets count, and whether its ends are inclusive."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, product

from runexp.api import InputError
from runexp.api.formats import Source, setting, show
from runexp_plugins.formats.records.dialects import NATIVE, Dialect, Mark
from runexp_plugins.formats.records.drafts import Draft, Drafts

ENDS = ("exclusive", "inclusive")
# A question is settled on this many of the spans that bear on it.
SURVEY_SPANS = 2000
# Where no span gives its mention, this share of the other evidence must agree.
CONSENSUS = 0.9

_WORDING = {
    "exclusive": "ends are exclusive",
    "inclusive": "ends are inclusive",
    "characters": "offsets count characters",
    "utf16": "offsets count UTF-16 units",
    "tokens": "offsets count tokens",
}

# From here on, the scripts put no spaces between words.
_UNSPACED = "\u2e80"

Place = tuple[int, int]


class Ruler:
    """Each question is settled once for the file, when a span's place first depends on it."""

    def __init__(self, source: Source, drafts: Drafts) -> None:
        self._source, self._drafts = source, drafts
        self._answers: dict[tuple[Dialect, tuple[str, ...]], str] = {}

    def place(self, draft: Draft, mark: Mark) -> Place:
        """The span's start and exclusive end, in characters."""
        units = self._units(draft, mark)
        unit = units[0] if len(units) == 1 else self._answer("offsets", units, draft, mark)
        ends = self._source.options.ends or self._answer("ends", ENDS, draft, mark)
        self._source.findings["ends"] = ends
        if unit != "characters" or "offsets" not in self._source.findings:
            self._source.findings["offsets"] = unit
        place = _fit(draft, mark, unit, ends)
        if place is None:
            raise self._misfit(draft, mark, unit, ends)
        return place

    def _units(self, draft: Draft, mark: Mark) -> tuple[str, ...]:
        """The units that the span may count in, if they would place it differently."""
        if self._source.options.offsets:
            return (self._source.options.offsets,)
        if mark.dialect.offsets == "tokens":
            return ("tokens",)
        if draft.countable and len(draft.tokens or ()) != len(draft.text):
            return ("tokens", "characters")
        last = mark.end + (mark.dialect.ends != "exclusive")
        if draft.utf16 and draft.utf16.get(last) != last:
            return ("characters", "utf16")
        return ("characters",)

    def _answer(self, question: str, choices: tuple[str, ...], draft: Draft, mark: Mark) -> str:
        key = mark.dialect, choices
        if key not in self._answers:
            self._answers[key] = self._settle(question, choices, draft, mark)
        return self._answers[key]

    def _settle(self, question: str, choices: tuple[str, ...], draft: Draft, mark: Mark) -> str:
        mentions, hints = self._votes(question, choices, mark.dialect)
        if mentions:
            [(answer, _)] = mentions.most_common(1)
            self._source.note(f"{_WORDING[answer]}, as the mentions show")
            return answer
        usual: str | None = getattr(mark.dialect, question)
        counts_tokens = "tokens" in self._units(draft, mark)
        if question == "offsets" and counts_tokens:
            usual = None if draft.has_text else "tokens"
        [(hinted, votes)] = hints.most_common(1) or [("", 0)]
        agreed = votes > 0 and votes >= CONSENSUS * hints.total()
        # A tool's own rule outranks hints, but spans of tokens follow no one tool's.
        if agreed and (usual is None or (counts_tokens and question == "ends")):
            self._source.note(f"{_WORDING[hinted]}, as only then do the spans fit their texts")
            return hinted
        if usual is None:
            readings = list(product(self._units(draft, mark), ENDS))
            if all(_fit(draft, mark, *reading) is None for reading in readings):
                raise self._misfit(draft, mark, *readings[0])
            raise self._source.error(
                draft.line,
                f"{draft.prefix}nothing in the file shows whether "
                f"{' or '.join(_WORDING[choice] for choice in choices)}, and the span "
                f"{mark.start}-{mark.end} ({mark.label}) depends on it. "
                f"Set {setting(question, '|'.join(choices))}.",
            )
        if agreed and hinted != usual:
            self._source.note(
                f"read as if {_WORDING[usual]}, but the spans fit their texts better if "
                f"{_WORDING[hinted]}. If so, set {setting(question, hinted)}",
                warn=True,
            )
        elif mark.dialect is not NATIVE or counts_tokens:
            self._source.note(f"no mentions to check by, so it is assumed that {_WORDING[usual]}")
        return usual

    def _votes(
        self, question: str, choices: tuple[str, ...], dialect: Dialect
    ) -> tuple[Counter[str], Counter[str]]:
        """For each choice, how many spans fit it alone: by their mentions, and by their edges."""
        mentions: Counter[str] = Counter()
        hints: Counter[str] = Counter()
        named = self._source.options.ends
        for draft, mark in islice(self._bearing(question, choices, dialect), SURVEY_SPANS):
            fitting, neat = set(), set()
            for unit in self._units(draft, mark):
                for ends in [named] if named else ENDS:
                    place = _fit(draft, mark, unit, ends)
                    if place is None:
                        continue
                    # Without a mention, an unusual end would let a wrong unit seem to fit.
                    odd = not named and mark.dialect.ends not in (None, ends)
                    if question == "offsets" and mark.mention is None and odd and unit != "tokens":
                        continue
                    choice = ends if question == "ends" else unit
                    fitting.add(choice)
                    if _is_neat(draft, place):
                        neat.add(choice)
            if len(fitting) == 1:
                (hints if mark.mention is None else mentions).update(fitting)
            elif len(neat) == 1:
                hints.update(neat)
        return mentions, hints

    def _bearing(
        self, question: str, choices: tuple[str, ...], dialect: Dialect
    ) -> Iterator[tuple[Draft, Mark]]:
        for draft in self._drafts.again():
            for mark in draft.marks or ():
                if mark.dialect is dialect and (
                    question == "ends" or self._units(draft, mark) == choices
                ):
                    yield draft, mark

    def _misfit(self, draft: Draft, mark: Mark, unit: str, ends: str) -> InputError:
        if place := _place(draft, mark, unit, ends):
            found = draft.text[slice(*place)]
            cause = f"says {show(mark.mention)}, but the text there is {show(found)}"
        elif unit == "tokens":
            cause = f"is empty or outside its {len(draft.tokens or ())} tokens"
        else:
            cause = f"is empty or outside its text, which has {len(draft.text)} characters"
        return self._source.error(
            draft.line,
            f"{draft.prefix}the span {mark.start}-{mark.end} ({mark.label}) {cause}. As the file "
            f"is read, {_WORDING[unit]} from 0 and {_WORDING[ends]}. Mend the span, or set "
            "--ends or --offsets (data.ends or data.offsets in a manifest).",
        )


def _place(draft: Draft, mark: Mark, unit: str, ends: str) -> Place | None:
    start, end = mark.start, mark.end + (ends == "inclusive")
    if not 0 <= start < end:
        return None
    if unit == "tokens":
        tokens = draft.tokens or ()
        return (tokens[start][0], tokens[end - 1][1]) if end <= len(tokens) else None
    if unit == "utf16" and draft.utf16:
        places = draft.utf16
        return (places[start], places[end]) if start in places and end in places else None
    return (start, end) if end <= len(draft.text) else None


def _fit(draft: Draft, mark: Mark, unit: str, ends: str) -> Place | None:
    """The span's place, unless the text there is not its mention."""
    place = _place(draft, mark, unit, ends)
    if place is None or mark.mention is None:
        return place
    found = draft.text[slice(*place)]
    if unit == "tokens" or not draft.has_text:
        return place if found.replace(" ", "") == mark.mention.replace(" ", "") else None
    # Label Studio spells out the line ends in a mention.
    return place if found in (mark.mention, mark.mention.replace("\\n", "\n")) else None


def _is_neat(draft: Draft, place: Place) -> bool:
    """Whether the place cuts no token or word, and has no space at either end."""
    text, (start, end) = draft.text, place
    if draft.countable:
        return start in draft.edges[0] and end in draft.edges[1]
    pairs = (text[at - 1 : at + 1] for at in place if 0 < at < len(text))
    cuts_word = any(pair.isalnum() and max(pair) < _UNSPACED for pair in pairs)
    return not (cuts_word or text[start].isspace() or text[end - 1].isspace())
