"""Detecting a token file, and inferring what each of its columns holds."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, pairwise

from runexp.api.formats import Claim, ReadOptions, Source, Spacing, setting, show
from runexp_plugins.formats.conll import conllu, webanno
from runexp_plugins.formats.conll.lines import MARKER, Row, fit, is_break, split_row, width_of
from runexp_plugins.formats.records.fields import TEXT, TOKENS
from runexp_plugins.formats.tagging import (
    BARE,
    USUAL,
    Spelling,
    looks_like_tag,
    named_tag,
    report_scheme,
    share,
    spelling_of,
)

DOCSTART = "-DOCSTART-"
PLACEHOLDERS = ("-", "_", "")
# Tried after tabs and spaces.
SEPARATORS = "|,;"
# The columns are inferred from this many lines. Later lines must match them.
SAMPLE_LINES = 20_000
MAX_COLUMNS = 64

_TOKEN_HEADINGS = frozenset({*TOKENS, *TEXT, "char", "character", "form"})
_HEADING = re.compile(r"(?i)((ner?|bio|iob|entity)[ _-]?)?(tags?|labels?|type)|ner|entity|标签")
_ID_HEADING = re.compile(r"(?i)(sent|doc)[a-z]*[ _-]?(id|idx|no|#)")
# Affixes on every token: WikiANN's language code, and Weibo NER's position in the word.
AFFIXES = (re.compile(r"[a-z]{2,3}:(.+)"), re.compile(r"(.)\d{1,2}"))
# Phrase types of the CoNLL-2000 and CoNLL-2003 chunk columns, English and German.
_CHUNKS = frozenset(
    {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
    | {"NC", "VC", "PC"}
)
_PLAIN_TAG = re.compile(r"[BI]-[^\W\dA-Z]|.-[A-Z]{2}")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Columns:
    """What a token file's columns hold. They are numbered from 0."""

    # None for tabs or spaces.
    separator: str | None
    width: int
    token: int
    # Whether the first column counts the tokens.
    indexed: bool
    # The column that names the sentence, in a file that has no blank lines.
    sentence: int | None
    tags: dict[int, Spelling]
    # Columns that are skipped because they are empty in the sample.
    empty_columns: tuple[int, ...]
    # Whether the scheme marks where spans end.
    closes: bool
    spacing: Spacing
    # Matches each token, with the token itself as its group.
    affix: re.Pattern[str] | None
    # The line that names the columns.
    header: str | None
    # For a file with no blank lines: the empty tokens that end a sentence, and whether a sentence
    # starts where the token index restarts.
    breaks: frozenset[str]
    breaks_at_index: bool


def _is_named(header: Row) -> bool:
    return any(_HEADING.fullmatch(cell) or cell.lower() in _TOKEN_HEADINGS for cell in header)


def _is_header(first: Row, rows: Sequence[Row]) -> bool:
    """Whether the first row names the columns. A row with a mistyped tag must not pass for one."""
    if "O" in first or any(map(looks_like_tag, first[1:])):
        return False
    if any(map(_HEADING.fullmatch, first)):
        return True
    cells = {cell for row in rows for cell in row[1:]}
    labels = {cell[2:] for cell in cells if looks_like_tag(cell)} - {""}
    if len(first) < 2 or looks_like_tag(first[0]) or any(label in first[-1] for label in labels):
        return False
    if _is_named(first) and "O" in cells and first[-1] not in cells:
        return True
    # Column names share a letter case, unlike a token and a label. pandas uses 0, 1, ...
    are_names = len(first[-1]) > 1 and first[0].isupper() == first[-1].isupper()
    are_names = are_names or first[-1] == "NE" or first[:2] == ["0", "1"]
    are_tagged = 10 * sum(any(map(looks_like_tag, row)) for row in rows) >= 8 * len(rows)
    return are_names and are_tagged and bool(labels)


class Sample:
    """The first lines of a file, split at one separator."""

    def __init__(self, lines: Iterable[str], separator: str | None, options: ReadOptions) -> None:
        self.separator, self._options = separator, options
        self._counts: dict[int, Counter[str]] = {}
        split = cache(lambda line: split_row(line, separator))
        blocks: list[list[str]] = [[]]
        comments: list[str] = []
        for line in lines:
            if is_break(line, separator) or line.startswith(DOCSTART) or MARKER.fullmatch(line):
                blocks.append([])
            elif line.startswith("#") and not (blocks[-1] and looks_like_tag(split(line)[-1])):
                comments.append(line)
            else:
                blocks[-1].append(line)
        blocks = [block for block in blocks if block] or [comments]
        body = [line for block in blocks for line in block]
        self._has_tabs = any("\t" in line.strip(" ") for line in body)
        self.header = None
        if len(body) > 1 and _is_header(split(body[0]), list(map(split, body[1:2000]))):
            self.header = body.pop(0)
            blocks = [block for block in (blocks[0][1:], *blocks[1:]) if block]
        self.width = width_of(list(map(split, body)), self._has_tabs)
        fitted = cache(lambda line: fit(split(line), self.width, line)[0])
        self.sentences = [list(map(fitted, block)) for block in blocks]
        self.rows = [row for sentence in self.sentences for row in sentence]
        self.regularity = sum(len(row) == self.width for row in self.rows) / max(len(body), 1)
        self.is_grouped = 1 < len(self.sentences) <= len(self.rows) / 2
        # Whether there is evidence of a token file besides the tags.
        self._has_token_layout = self._has_tabs or self.is_grouped or bool(options.format)

    def column(self, number: int, rows: Iterable[Row] | None = None) -> list[str]:
        return [row[number] for row in (self.rows if rows is None else rows) if number < len(row)]

    def counts(self, number: int) -> Counter[str]:
        """The counts of a column's values, with numbered tags replaced by their names."""
        if number not in self._counts:
            counts = self._counts[number] = Counter()
            for value, times in Counter(self.column(number)).items():
                if value not in PLACEHOLDERS:
                    counts[named_tag(value, self._options.label_names)] += times
        return self._counts[number]

    @cached_property
    def tags(self) -> dict[int, Spelling]:
        """The columns that are mostly tags. Any other value in them is reported as an error."""
        if named := [column - 1 for column in self._options.tag_columns]:
            return {c: spelling_of(self.counts(c), is_named=True) or USUAL for c in named}
        if not 1 < self.width <= MAX_COLUMNS or self.regularity < 0.5:
            return {}
        numbers = set(range(self.width)) - {(self._options.token_column or 0) - 1}
        spellings = {c: s for c in sorted(numbers) if (s := spelling_of(self.counts(c)))}
        found = {c: s for c, s in spellings.items() if self._are_tags(c, s)}
        # An all-O column is an empty nesting level, provided that another column has tags.
        empty = {c: USUAL for c in spellings if c and set(self.counts(c)) == {"O"}}
        found = dict(sorted((found | empty).items())) if found else {}
        first = found.pop(0, None)
        if first and all(self.purity(0, first) > self.purity(*other) for other in found.items()):
            return {0: first}
        prefixed = {c: spelling for c, spelling in found.items() if spelling is not BARE}
        found = prefixed or dict(list(found.items())[-1:])
        # A whole sentence on each line, as "word tag word tag" or only tags, is not columns.
        alternating = self.width > 3 and set(found) == set(range(1, self.width, 2))
        alone = self.width > 2 and 0 in spellings and self.purity(0, USUAL) == 1
        if (alternating or alone) and not self._has_token_layout:
            return {}
        if not found and self._options.label_names:
            return {self.width - 1: USUAL}
        return found

    def purity(self, number: int, spelling: Spelling) -> float:
        return share(spelling, self.counts(number))

    def _are_tags(self, number: int, spelling: Spelling) -> bool:
        """Whether a column that parses as tags is tags. Prose has "S", "I" and "U-turn" too."""
        values, is_last = self.counts(number), number == self.width - 1
        tags = {tag for value in values if (tag := spelling.read(value))}
        labelled = {tag for tag in tags if tag[1:]}
        tokens = self.column(int(number == 0))
        cells = (cell for row in self.rows for cell in row[1:] if number)
        if self.separator and any(" " in cell and not USUAL.read(cell) for cell in cells):
            return False
        if spelling is BARE:
            # Words recur less than labels do, and "O" is a word in some languages.
            few = len(values) <= len(set(tokens)) and 10 * values["O"] >= values.total()
            has_layout = self._has_token_layout or (self.width == 2 and number > 0)
            return few and has_layout and 2 * sum(" " in token for token in tokens) < len(tokens)
        has_layout = self._has_token_layout or all(len(token) == 1 for token in tokens)
        if labelled:
            # Not the B-12 or B-East of an address, nor a U-turn.
            plain = spelling is USUAL and any(map(_PLAIN_TAG.match, labelled))
            continues = any(tag[0] == "B" and f"I{tag[1:]}" in tags for tag in labelled)
            is_prose = len(self.rows) == 1 and self.width > 3 and not self._has_token_layout
            return (plain or continues or has_layout or "O" in tags) and not is_prose
        if number == 0 or not (is_last or has_layout) or self.separator in (",", ";"):
            return False
        if tags == {"O"}:
            return has_layout or values["O"] > 2 or (self.width == 2 and self.regularity == 1)
        opened = {"B", "I"} <= tags or (has_layout and "B" in tags and "E" in tags)
        pure = self.purity(number, spelling) >= 0.9
        return pure and (opened or ("O" in tags and (has_layout or self.width == 2)))

    @cached_property
    def indexed(self) -> bool:
        """Whether the first column counts the tokens."""
        numbers = [int(cell) for cell in self.column(0) if cell.isdecimal() and len(cell) < 10]
        steps = sum(after in (before + 1, 0, 1) for before, after in pairwise([0, *numbers]))
        repeats = sum(before == after for before, after in pairwise(numbers))
        is_count = steps > 0.9 * len(self.rows) and 2 * repeats < len(self.rows)
        return self.width > 2 and 1 not in self.tags and is_count

    @cached_property
    def token(self) -> int:
        """The token column: the first that is not tags, an index, an id or a constant."""
        if self._options.token_column:
            return self._options.token_column - 1
        others = [c for c in range(int(self.indexed), self.width) if c not in self.tags]
        first_tag = min(set(self.tags) - {0}, default=self.width)
        words = (c for c in others if c < first_tag and not self._is_id_or_constant(c))
        return next(words, others[0] if others else 0)

    def _is_id_or_constant(self, number: int) -> bool:
        values = set(self.column(number))
        return len(self.rows) > 2 and (len(values) == 1 or all(map(_DIGIT.search, values)))

    @cached_property
    def sentence(self) -> int | None:
        """The sentence id column: before the token, with the most runs of equal values."""
        runs = {
            number: sum(one != other for one, other in pairwise(self.column(number))) + 1
            for number in range(int(self.indexed), self.token if len(self.sentences) == 1 else 0)
            if number not in self.tags
        }
        fitting = [number for number in runs if 1 < runs[number] <= len(self.rows) / 2]
        return max(fitting, key=runs.__getitem__, default=None)

    @cached_property
    def breaks(self) -> frozenset[str]:
        """The blank tokens that end a sentence. In character data, a space is a real token."""
        tokens = self.column(self.token)
        if len(self.sentences) > 1 or not tokens:
            return frozenset()
        if max(tokens) < "\u0590" and max(map(len, tokens)) > 1:
            return frozenset(["", " "])
        return frozenset([""] if not tokens[-1] or tokens.count("") > 1 else [])


def sample_of(lines: Sequence[str], options: ReadOptions) -> Sample:
    """Split the lines at the first separator that gives a column of tags."""
    if options.separator:
        return Sample(lines, None if options.separator in " \t" else options.separator, options)
    usual = Sample(lines, None, options)
    for separator in () if usual.tags and usual.width > 1 else SEPARATORS:
        if any(separator in line for line in lines[:50]):
            sample = Sample(lines, separator, options)
            if sample.tags and sample.width > 1:
                return sample
    return usual


def claim(source: Source) -> Claim | None:
    if source.head[0].startswith(webanno.SIGNATURE):
        return Claim.GRAMMAR
    sample = sample_of(source.head, source.options)
    # \x01 separates the fields of competition files, whose last field may be a row of tags.
    if not sample.rows or "\x01" in source.head[0]:
        return None
    if is_conllu(sample):
        return Claim.COLUMNS
    if sample.width == 1:
        # Tokens with no tags differ from one text a line by being short and grouped.
        tokens = sample.column(0)
        longest = 2 if Spacing([tokens]).unspaced else 10
        short = sum(map(len, tokens)) <= longest * len(tokens) and sample.regularity > 0.9
        return Claim.SHAPE if sample.is_grouped and short else None
    if sample.tags:
        pure = all(sample.purity(*column) == 1 for column in sample.tags.items())
        return Claim.COLUMNS if pure and sample.regularity == 1 else Claim.DAMAGED
    # Short rows in groups are tokens, whose tags are numbers or are not understood.
    last = sample.counts(sample.width - 1)
    if sample.is_grouped and sample.regularity == 1 and 2 * len(last) <= len(sample.rows) + 2:
        tabbed = any("\t" in line for line in source.head)
        if tabbed or sample.width == 2 or not any(map(_DIGIT.search, sample.column(0))):
            return Claim.DAMAGED
    return None


def is_conllu(sample: Sample) -> bool:
    return sample.width == conllu.WIDTH and not sample.tags and conllu.fits(sample.rows)


def infer_columns(source: Source) -> Columns | None:
    """Infer the file's columns, or return None for CoNLL-U. Skipped columns are noted."""
    options = source.options
    sample = sample_of([line for _, line in islice(source.lines(), SAMPLE_LINES)], options)
    if is_conllu(sample):
        return None
    width, token, tags = sample.width, sample.token, _entity_columns(sample, options)
    # The test file of a corpus may have only its tokens.
    if width == 1:
        token, tags = 0, {}
        source.note("read as tokens with no tags, and a blank line after each text")
    elif not tags or token in tags or max(token, *tags) >= width:
        lines = (n for n, text in source.lines() if len(split_row(text, sample.separator)) == width)
        raise source.error(next(lines), _why_no_tags(sample, bool(tags)))
    header = split_row(sample.header or "", sample.separator)
    if not options.token_column and _ID_HEADING.fullmatch("".join(header[token : token + 1])):
        raise source.error(
            None,
            f"the header {show(header)} has no column of tokens. Add one, or give its number "
            f"with {setting('token_column')}.",
        )
    if tags:
        source.findings["tag_columns"] = ",".join(str(number + 1) for number in tags)
    names, closes = options.label_names, False
    for number, spelling in tags.items():
        read = cache(spelling.read)
        sequences = [
            [read(named_tag(value, names)) or "O" for value in sample.column(number, sentence)]
            for sentence in sample.sentences
        ]
        closes = closes or any(tag[0] in "ELSU" for sequence in sequences for tag in sequence)
        if number == min(tags):
            report_scheme(source, sequences, spelling)
    words = [sample.column(token, sentence) for sentence in sample.sentences]
    if affix := _common_affix(sample.column(token)):
        source.note(f"tokens such as {show(words[0][0])} were read without the mark that all have")
        words = [[strip_affix(affix, word) for word in sentence] for sentence in words]
    if sample.header and not _is_named(header):
        source.note(
            f"the line {show(sample.header)} was skipped as a header. If it is a token, give it a "
            "tag such as O or B-city",
            warn=True,
        )
    indexed = sample.indexed and not options.token_column and 0 not in tags
    others = [c for c in range(indexed, width) if c not in (token, sample.sentence, *tags)]
    _note_columns(source, sample, others, len(tags))
    return Columns(
        separator=sample.separator,
        width=width,
        token=token,
        indexed=indexed,
        sentence=sample.sentence,
        tags=tags,
        empty_columns=tuple(c for c in others if not sample.counts(c)),
        closes=closes,
        spacing=Spacing(words, options.joiner),
        affix=affix,
        header=sample.header,
        breaks=sample.breaks,
        breaks_at_index=indexed and len(sample.sentences) == 1 and sample.sentence is None,
    )


def _common_affix(tokens: Sequence[str]) -> re.Pattern[str] | None:
    # Codes such as A1 and numbers such as 12 fit a pattern too.
    has_words = len(tokens) > 2 and any(":" in token or token[:1] > "\u2e80" for token in tokens)
    fitting = (pattern for pattern in AFFIXES if all(map(pattern.fullmatch, tokens)))
    return next(fitting, None) if has_words else None


def strip_affix(affix: re.Pattern[str] | None, token: str) -> str:
    return match[1] if affix and (match := affix.fullmatch(token)) else token


def _entity_columns(sample: Sample, options: ReadOptions) -> dict[int, Spelling]:
    """The tag columns, without chunk and segmentation columns unless there are no others."""

    def is_chunks(number: int) -> bool:
        values = sample.counts(number)
        labels = {value[2:] for value in values}
        return 2 * values["O"] <= len(sample.rows) and labels <= _CHUNKS | {""}

    entities = {c: spelling for c, spelling in sample.tags.items() if not is_chunks(c)}
    return entities if entities and not options.tag_columns else sample.tags


def _why_no_tags(sample: Sample, are_named: bool) -> str:
    if are_named:
        return (
            f"the lines have {sample.width} columns, so the token and tags cannot be those named."
        )
    values = sample.counts(sample.width - 1)
    advice = "Put a tag such as O, B-city or I-city after each token."
    if values and all(map(str.isdecimal, values)):
        advice = f"Name numbered tags with {setting('label_names', 'O,B-city,I-city')}."
    elif share(BARE, values) == 1:
        advice = f"If the last holds labels, set {setting('tag_columns', str(sample.width))}."
    return (
        f"no column holds tags. {advice} If each line is a text, set {setting('format', 'text')}."
    )


def _note_columns(source: Source, sample: Sample, skipped: Sequence[int], levels: int) -> None:
    if len(skipped) == 1:
        source.note(f"column {skipped[0] + 1} was skipped")
    elif skipped:
        source.note(f"columns {', '.join(str(number + 1) for number in skipped)} were skipped")
    for number in () if source.options.tag_columns else skipped:
        values = sample.counts(number)
        if spelling_of(values) is BARE and 2 * values["O"] >= values.total():
            source.note(
                f"column {number + 1} looks like labels, and was not read. Read it with "
                f"{setting('tag_columns', str(number + 1))}",
                warn=True,
            )
    if levels > 1:
        source.note(f"{levels} tag columns were read as levels of nested entities")
