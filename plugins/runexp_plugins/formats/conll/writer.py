"""Writing token files. Spans that overlap go to further tag columns."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from tempfile import TemporaryFile

from runexp.api import Example, Span
from runexp.api.formats import Spacing, find_positions, spans_to_tags, split_text
from runexp_plugins.formats.conll.columns import DOCSTART
from runexp_plugins.formats.tagging import unwritable

log = logging.getLogger("runexp")

# The script is inferred from this many records.
SAMPLE_RECORDS = 1000

_SEPARATOR = re.compile("[\t\n\r]")
_KOREAN_SYLLABLES = re.compile("[가-힣]{2}")
_refusal = partial(unwritable, "as CoNLL")

Token = tuple[int, int]


def write(examples: Iterable[Example], scheme: str) -> Iterator[str]:
    rest = iter(examples)
    head = list(islice(rest, SAMPLE_RECORDS))
    unspaced = _is_unspaced(head)
    # The detokeniser that the reader will use, to count the texts that will change.
    spacing = Spacing(_words(example, _tokens(example, unspaced)) for example in head)
    depth = respaced = 0
    document = None
    # Every line needs as many columns as the deepest record, which may be the last.
    with TemporaryFile("w+", encoding="utf-8", newline="\n") as draft:
        for example in chain(head, rest):
            if (example.spans is None) != (head[0].spans is None):
                raise _refusal(example, "labelled and unlabelled records cannot share a file")
            tokens = _tokens(example, unspaced)
            words = _words(example, tokens)
            if not words or DOCSTART in words:
                raise _refusal(example, f"its text is empty or has the token {DOCSTART}")
            columns = [
                spans_to_tags(spans, len(words), scheme) for spans in _levels(example, tokens)
            ]
            depth = max(depth, len(columns))
            respaced += spacing.join(words)[0] != example.text
            if example.document != document:
                document = example.document
                draft.write(f"{DOCSTART}\n\n")
            draft.writelines("\t".join(row) + "\n" for row in zip(words, *columns, strict=True))
            draft.write("\n")
        draft.seek(0)
        if head and head[0].text.startswith("\ufeff"):
            # As the file's first character, it would be read as a byte-order mark.
            yield "\ufeff"
        for line in draft:
            yield line if line == "\n" else line[:-1] + "\tO" * (depth - line.count("\t")) + "\n"
    if depth > 1:
        log.info("Spans overlap, so the file has %d tag columns.", depth)
    if respaced:
        log.warning("Texts whose spacing a token file does not keep: %s.", f"{respaced:,}")


def _is_unspaced(examples: Sequence[Example]) -> bool:
    """Whether to write spaces as tokens: in unspaced scripts, and Korean split within words."""
    if Spacing(example.text.split() for example in examples).unspaced:
        return True
    cuts = (
        example.text[edge - 1 : edge + 1]
        for example in examples
        for edge in (*(span.end for span in example.spans or ()), *dict(example.tokens or ()))
    )
    return any(map(_KOREAN_SYLLABLES.fullmatch, cuts))


def _words(example: Example, tokens: Sequence[Token]) -> list[str]:
    return [_SEPARATOR.sub(" ", example.text[start:end]) for start, end in tokens]


def _tokens(example: Example, unspaced: bool) -> list[Token]:
    """The example's tokens, cut further where a span starts or ends inside one."""
    text = example.text
    tokens = split_text(text, unspaced) if example.tokens is None else example.tokens
    cuts = {edge for span in example.spans or () for edge in (span.start, span.end)}
    edges = {edge for token in tokens for edge in token}
    if unspaced:
        # Tokens are joined by nothing, so the gaps between them are tokens too.
        return list(pairwise(sorted(edges | cuts | {0, len(text)})))
    if cuts <= edges:
        return list(tokens)
    # A cut adds a space to the text: harmless beside punctuation, but not inside a word.
    cuts &= {edge for position in find_positions(text, "words") for edge in position}
    return [
        piece
        for start, end in tokens
        for piece in pairwise([start, *(at for at in range(start + 1, end) if at in cuts), end])
    ]


def _levels(example: Example, tokens: Sequence[Token]) -> list[list[Span]]:
    """The spans in token offsets, divided into non-overlapping levels, outermost first."""
    if example.spans is None:
        return []
    starts = {start: index for index, (start, _) in enumerate(tokens)}
    ends = {end: index + 1 for index, (_, end) in enumerate(tokens)}
    levels: list[list[Span]] = [[]]
    for span in sorted(example.spans, key=lambda span: (span.start, -span.end, span.label)):
        name = f"the span {span.start}-{span.end} ({span.label!r})"
        if span.start not in starts or span.end not in ends:
            raise _refusal(example, f"{name} starts or ends inside a word, or on a space")
        if _SEPARATOR.search(span.label) or span.label.endswith(" "):
            raise _refusal(example, f"the label of {name} has a tab, line end or final space")
        placed = Span(starts[span.start], ends[span.end], span.label)
        for level in levels:
            if not level or level[-1].end <= placed.start:
                level.append(placed)
                break
        else:
            levels.append([placed])
    return levels
