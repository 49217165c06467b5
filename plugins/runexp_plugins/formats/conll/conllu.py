"""CoNLL-U, with entity tags among the `key=value` pairs of the last column, MISC."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, islice

from runexp.api import Example, InputError, Span
from runexp.api.formats import Source, Spacing, setting
from runexp_plugins.formats.tagging import (
    BARE,
    USUAL,
    Spelling,
    report_scheme,
    spans_of,
    spelling_of,
    tag_of,
)

WIDTH = 10
SAMPLE_SENTENCES = 1000

# A word's index, a range of words that are written as one, or an empty node.
_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
_ENTITY_KEY = re.compile(r"ner?|name|entity|ent_?type|.*_?ne", re.IGNORECASE)


@dataclass
class _Word:
    line: int
    form: str
    misc: dict[str, str]
    # True for the later words of a contraction, such as "zum" for "zu dem".
    shares_token: bool = False


def fits(rows: Sequence[Sequence[str]]) -> bool:
    return 2 * sum(len(row) == WIDTH and bool(_ID.fullmatch(row[0])) for row in rows) > len(rows)


def read(source: Source) -> Iterator[Example]:
    sample = [words for _, words in islice(_sentences(source), SAMPLE_SENTENCES)]
    keys = _tag_keys(source, [word for words in sample for word in words])
    forms = ([word.form for word in words] for words in sample)
    spacing = Spacing(forms, source.options.joiner)
    # If the file uses SpaceAfter, a word without it is followed by a space.
    marked = any("SpaceAfter" in word.misc for words in sample for word in words)
    for key, spelling in islice(keys.items(), 1):
        tags = [[spelling.read(w.misc.get(key, "O")) or "O" for w in words] for words in sample]
        report_scheme(source, tags, spelling)
    for document, words in _sentences(source):
        surface = [word for word in words if not word.shares_token]
        if marked and not source.options.joiner:
            gaps = [" " * (word.misc.get("SpaceAfter") != "No") for word in surface[:-1]]
            parts = [word.form + gap for word, gap in zip(surface, [*gaps, ""], strict=True)]
            starts = zip(accumulate(map(len, parts), initial=0), surface, strict=False)
            text, tokens = "".join(parts), tuple((at, at + len(w.form)) for at, w in starts)
        else:
            text, tokens = spacing.join([word.form for word in surface])
        places = [tokens[n - 1] for n in accumulate(not word.shares_token for word in words)]
        found = {
            (places[span.start][0], places[span.end - 1][1], span.label)
            for key, spelling in keys.items()
            for span in _spans(source, words, key, spelling)
        }
        for word in words:
            if any(USUAL.read(v) and v[1:2] == "-" for k, v in word.misc.items() if k not in keys):
                source.note("words with a tag in MISC that was not read", word.line, warn=True)
        spans = tuple(Span(*key) for key in sorted(found)) if keys else None
        yield Example("", text, spans, tokens=tokens, document=document, line=words[0].line)


def _spans(source: Source, words: Sequence[_Word], key: str, spelling: Spelling) -> Iterator[Span]:
    tags = []
    for word in words:
        try:
            tags.append(tag_of(word.misc.get(key, "O"), (), spelling))
        except InputError as error:
            raise source.error(word.line, f"under {key} in MISC, {error}") from error
    return spans_of(tags, spelling, lambda kind, at: source.note(kind, words[at].line))


def _tag_keys(source: Source, words: Iterable[_Word]) -> dict[str, Spelling]:
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for word in words:
        for key, value in word.misc.items():
            values[key][value] += 1
    named, keys = source.options.spans_field, {}
    for key, counts in values.items():
        is_usual = key == named or bool(_ENTITY_KEY.fullmatch(key))
        spelling = spelling_of(counts, is_named=is_usual)
        labelled = spelling and spelling is not BARE and any(len(tag) > 2 for tag in counts)
        if spelling and (key == named if named else labelled or is_usual):
            keys[key] = spelling
        elif is_usual and not named:
            source.note(
                f'"{key}" in MISC looks like labels, but is not tags such as B-city', warn=True
            )
    if keys:
        source.note(f"the tags were read from {' and '.join(keys)} in MISC")
    else:
        source.note(
            "read as CoNLL-U with no entity tags. If a key of MISC holds labels, name it with "
            f"{setting('spans_field')}"
        )
    return keys


def _sentences(source: Source) -> Iterator[tuple[str | None, list[_Word]]]:
    """The document and the words of each sentence."""
    documents = 0
    for _, group in groupby(source.lines(), key=lambda line: not line[1].strip()):
        lines = [(number, line) for number, line in group if line.strip()]
        documents += any(line.startswith("# newdoc") for _, line in lines)
        if words := list(_words(source, [item for item in lines if item[1][0] != "#"])):
            yield str(documents - 1) if documents else None, words


def _words(source: Source, lines: Iterable[tuple[int, str]]) -> Iterator[_Word]:
    whole, parts, size = None, list[_Word](), 0
    for number, line in lines:
        cells = line.rstrip("\t ").split("\t") if "\t" in line else line.split()
        index = _ID.fullmatch(cells[0])
        if len(cells) != WIDTH or not index or not cells[1]:
            raise source.error(
                number,
                f"a line of CoNLL-U has an index, a word and {WIDTH - 2} more columns. Mend it.",
            )
        misc = {key: value for key, _, value in (p.partition("=") for p in cells[-1].split("|"))}
        word = _Word(number, cells[1], {key: value for key, value in misc.items() if value})
        if index[2] == "-" and whole is None:
            whole, parts, size = word, [], int(index[3]) - int(index[1]) + 1
        elif index[2] is None and whole is None:
            yield word
        elif index[2] is None and whole:
            parts.append(word)
            if len(parts) >= size:
                yield from _as_written(whole, parts)
                whole = None
    if whole:
        raise source.error(whole.line, "the range lacks some of its words. Add them.")


def _as_written(whole: _Word, parts: list[_Word]) -> list[_Word]:
    """The words of a multiword token, adjusted so that they join to its surface form."""
    apart = "".join(part.form for part in parts) == whole.form
    for part in parts:
        part.misc = {**whole.misc, **part.misc}
        if apart and part is not parts[-1]:
            part.misc["SpaceAfter"] = "No"
        elif not apart:
            part.form, part.shares_token = whole.form, part is not parts[0]
    return parts
