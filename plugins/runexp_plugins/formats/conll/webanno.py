"""WebAnno TSV 3, as WebAnno and INCEpTION export it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from runexp.api import Example, Span
from runexp.api.formats import Source, setting, show

SIGNATURE = "#FORMAT=WebAnno TSV 3"

# The sentence and the token, a sub-token's number, the offsets, the token and its annotations.
_TOKEN = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,12})-(\d{1,12})\t([^\t]*).*")
# One of a cell's stacked values, and the number that joins it to those of other tokens.
_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(\[\d+\])?")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_LABEL_FEATURE = re.compile(r"(?i)value|label|type|tag|class|categor|entity$")
_LINK_FEATURE = re.compile(r"identifier|ROLE_.*|.*\..*|.*(_id|Id|ID)")

Lines = Sequence[tuple[int, str]]


def read(source: Source) -> Iterator[Example]:
    """A sentence is a record."""
    columns = _label_columns(source)
    for texts, rows in _blocks(source):
        words = (row[4] for _, line in rows if (row := _TOKEN.fullmatch(line)) and not row[1])
        yield _sentence(source, _unescaped("\n".join(texts) or " ".join(words)), rows, columns)


def _blocks(source: Source) -> Iterator[tuple[list[str], Lines]]:
    """Each sentence's lines of text, and its numbered lines of tokens."""
    texts: list[str] = []
    lines = (item for item in source.lines() if item[1].strip())
    for sentence, group in groupby(lines, key=lambda item: re.split("[-#]", item[1])[0]):
        if sentence:
            yield texts, list(group)
            texts = []
        else:
            texts = [line[6:].rstrip("\t") for _, line in group if line.startswith("#Text=")]
    if texts:
        raise source.error(None, "the last #Text has no tokens. Export the file again.")


def _label_columns(source: Source) -> dict[int, str]:
    """The columns to read, from 0, each with the name of its layer."""
    source.findings["dialect"] = "webanno"
    columns, layers, column = dict[int, str](), dict[int, str](), 3
    for line in (line for line in source.head if line.startswith("#T_")):
        layer, *features = line[6:].rstrip().split("|")
        name, numbered = layer.rpartition(".")[2], dict(enumerate(features or [""], column))
        layers |= dict.fromkeys(numbered, name)
        column += len(numbered)
        unlinked = [at for at in numbered if not _LINK_FEATURE.fullmatch(numbered[at])]
        labels = [at for at in unlinked if _LABEL_FEATURE.search(numbered[at])] or unlinked
        # The other built-in layers are parts of speech, lemmas and the like.
        is_entity_layer = name == "NamedEntity" or ".dkpro." not in layer
        if line.startswith("#T_SP") and labels and is_entity_layer:
            columns[labels[0]] = name
        if not source.options.tag_columns and (len(labels) > 1 or not columns.keys() & numbered):
            source.note(
                f"WebAnno's layer {name} was {'partly' if columns.keys() & numbered else 'not'} "
                f"read. Choose the columns of spans' labels with {setting('tag_columns')}",
                warn=".dkpro." not in layer,
            )
    if named := source.options.tag_columns:
        if unknown := [number for number in named if number - 1 not in layers]:
            raise source.error(1, f"column {unknown[0]} is in no layer. Name one that is.")
        columns = {number - 1: layers[number - 1] for number in named}
    for at, name in columns.items():
        source.note(f"the labels of WebAnno's layer {name} were read from column {at + 1}")
    return columns


def _sentence(source: Source, text: str, rows: Lines, columns: Mapping[int, str]) -> Example:
    tokens: list[tuple[int, int]] = []
    spans: dict[object, tuple[int, int, str]] = {}
    origin, token = 0, b""
    for number, line in rows:
        row, cells = _TOKEN.fullmatch(line), line.split("\t")
        is_whole = len(cells) > max(columns, default=0) and all(cells[at] for at in columns)
        if not row or not is_whole or (row[1] and not tokens):
            raise source.error(
                number,
                f"{show(line)} is not a line of WebAnno TSV. Give the token's number, offsets and "
                "text, and then a cell for each feature in the header.",
            )
        word = _unescaped(row[4])
        if row[1]:
            # A sub-token's offsets count UTF-16 units, and lie within the token above it.
            before = token[: 2 * (int(row[2]) - origin)].decode("utf-16-le", "replace")
            start = tokens[-1][0] + len(before)
        else:
            start = text.find(word, tokens[-1][1] if tokens else 0)
            origin, token = int(row[2]), word.encode("utf-16-le")
            tokens += [(start, start + len(word))] if word else []
        if start < 0 or not text.startswith(word, start):
            raise source.error(number, f"{show(word)} is not at its place in #Text. Mend either.")
        for column, layer in columns.items():
            for value, link in _VALUE.findall(cells[column]):
                if value == "*":
                    source.note("tokens of spans with no label, given their layer's name", number)
                if value != "_" and not word:
                    source.note("spans of no width, left out", number, warn=True)
                elif value != "_":
                    key = column, link or (number, value)
                    first, last, _ = spans.get(key, (start, 0, ""))
                    label = layer if value == "*" else _unescaped(value)
                    spans[key] = min(first, start), max(last, start + len(word)), label
    if rest := text[tokens[-1][1] if tokens else 0 :].strip():
        raise source.error(rows[-1][0], f"{show(rest)} in #Text has no tokens. Add their lines.")
    found = tuple(Span(*key) for key in sorted(set(spans.values()))) if columns else None
    return Example("", text, found, tokens=tuple(tokens), line=rows[0][0])


def _unescaped(text: str) -> str:
    return re.sub(r"\\([][\\|_;*tnrf]|->)", lambda m: _ESCAPES.get(m[1], m[1]), text)
