"""Working out whether lines are a token file's, and what each of their columns holds."""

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
    report_scheme,
    share,
    spelling_of,
)

DOCSTART = "-DOCSTART-"
PLACEHOLDERS = ("-", "_", "")
# Tried after tabs and spaces.
SEPARATORS = "|,;"
# The columns are settled on this many lines, and every later line is held to them.
SURVEY_LINES = 20_000
MAX_COLUMNS = 64

_TOKEN_HEADINGS = frozenset({*TOKENS, *TEXT, "char", "character", "form"})
_HEADING = re.compile(r"(?i)((ner?|bio|iob|entity)[ _-]?)?(tags?|labels?|type)|ner|entity|标签")
_ID_HEADING = re.compile(r"(?i)(sent|doc)[a-z]*[ _-]?(id|idx|no|#)")
# What some corpora add to every token: WikiANN its language, and Weibo NER its place in its word.
DECORATIONS = (re.compile(r"[a-z]{2,3}:(.+)"), re.compile(r"(.)\d{1,2}"))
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
    # Columns that are skipped because the survey saw nothing in them.
    vacant: tuple[int, ...]
    # Whether the scheme marks where spans end.
    closes: bool
    spacing: Spacing
    # Matches each token, with the token itself as its group.
    decoration: re.Pattern[str] | None
    # The line that names the columns.
    header: str | None
    # In a file that has no blank lines, the blank tokens that end a sentence, and whether one
    # starts where the index does.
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
    # Names are spelled alike, as a token and a label seldom are. pandas numbers them from 0.
    are_names = len(first[-1]) > 1 and first[0].isupper() == first[-1].isupper()
    are_names = are_names or first[-1] == "NE" or first[:2] == ["0", "1"]
    are_tagged = 10 * sum(any(map(looks_like_tag, row)) for row in rows) >= 8 * len(rows)
    return are_names and are_tagged and bool(labels)


class Sample:
    """Some lines, as they split at one separator."""

    def __init__(self, lines: Iterable[str], separator: str | None, options: ReadOptions) -> None:
        self.separator, self._options = separator, options
        self._tallies: dict[int, Counter[str]] = {}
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
        # Whether anything but its tags shows a token file.
        self._is_framed = self._has_tabs or self.is_grouped or bool(options.format)

    def column(self, number: int, rows: Iterable[Row] | None = None) -> list[str]:
        return [row[number] for row in (self.rows if rows is None else rows) if number < len(row)]

    def tally(self, number: int) -> Counter[str]:
        """A column's values, with numbered tags by their names."""
        if number not in self._tallies:
            names = {str(at): name for at, name in enumerate(self._options.label_names)}
            tally = self._tallies[number] = Counter()
            for value, times in Counter(self.column(number)).items():
                if value not in PLACEHOLDERS:
                    tally[names.get(value, value)] += times
        return self._tallies[number]

    @cached_property
    def tags(self) -> dict[int, Spelling]:
        """The columns that are mostly tags. Their other values are faults, to be cited."""
        if named := [column - 1 for column in self._options.tag_columns]:
            return {c: spelling_of(self.tally(c), is_named=True) or USUAL for c in named}
        if not 1 < self.width <= MAX_COLUMNS or self.regularity < 0.5:
            return {}
        numbers = set(range(self.width)) - {(self._options.token_column or 0) - 1}
        spellings = {c: s for c in sorted(numbers) if (s := spelling_of(self.tally(c)))}
        found = {c: s for c, s in spellings.items() if self._are_tags(c, s)}
        # A column of nothing but O is a level with no entities, if another is surely tags.
        empty = {c: USUAL for c in spellings if c and set(self.tally(c)) == {"O"}}
        found = dict(sorted((found | empty).items())) if found else {}
        first = found.pop(0, None)
        if first and all(self.purity(0, first) > self.purity(*other) for other in found.items()):
            return {0: first}
        prefixed = {c: spelling for c, spelling in found.items() if spelling is not BARE}
        found = prefixed or dict(list(found.items())[-1:])
        # A sentence on each line, of words and tags in turn or of tags alone, has no columns.
        in_turn = self.width > 3 and set(found) == set(range(1, self.width, 2))
        alone = self.width > 2 and 0 in spellings and self.purity(0, USUAL) == 1
        if (in_turn or alone) and not self._is_framed:
            return {}
        if not found and self._options.label_names:
            return {self.width - 1: USUAL}
        return found

    def purity(self, number: int, spelling: Spelling) -> float:
        return share(spelling, self.tally(number))

    def _are_tags(self, number: int, spelling: Spelling) -> bool:
        """Addresses and prose have their "S", "I" and "U-turn" too, so a fit is not enough."""
        values, is_last = self.tally(number), number == self.width - 1
        tags = {tag for value in values if (tag := spelling.read(value))}
        labelled = {tag for tag in tags if tag[1:]}
        tokens = self.column(int(number == 0))
        cells = (cell for row in self.rows for cell in row[1:] if number)
        if self.separator and any(" " in cell and not USUAL.read(cell) for cell in cells):
            return False
        if spelling is BARE:
            # Words recur less than labels do, and "O" is a word in some languages.
            few = len(values) <= len(set(tokens)) and 10 * values["O"] >= values.total()
            framed = self._is_framed or (self.width == 2 and number > 0)
            return few and framed and 2 * sum(" " in token for token in tokens) < len(tokens)
        framed = self._is_framed or all(len(token) == 1 for token in tokens)
        if labelled:
            # Not the B-12 or B-East of an address, nor a U-turn.
            plain = spelling is USUAL and any(map(_PLAIN_TAG.match, labelled))
            goes_on = any(tag[0] == "B" and f"I{tag[1:]}" in tags for tag in labelled)
            is_prose = len(self.rows) == 1 and self.width > 3 and not self._is_framed
            return (plain or goes_on or framed or "O" in tags) and not is_prose
        if number == 0 or not (is_last or framed) or self.separator in (",", ";"):
            return False
        if tags == {"O"}:
            return framed or values["O"] > 2 or (self.width == 2 and self.regularity == 1)
        opened = {"B", "I"} <= tags or (framed and "B" in tags and "E" in tags)
        pure = self.purity(number, spelling) >= 0.9
        return pure and (opened or ("O" in tags and (framed or self.width == 2)))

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
        """The first column that is not tags, an index, an id or a rule between columns."""
        if self._options.token_column:
            return self._options.token_column - 1
        others = [c for c in range(int(self.indexed), self.width) if c not in self.tags]
        first_tag = min(set(self.tags) - {0}, default=self.width)
        words = (c for c in others if c < first_tag and not self._is_frame(c))
        return next(words, others[0] if others else 0)

    def _is_frame(self, number: int) -> bool:
        values = set(self.column(number))
        return len(self.rows) > 2 and (len(values) == 1 or all(map(_DIGIT.search, values)))

    @cached_property
    def sentence(self) -> int | None:
        """Of the columns before the token whose values fill runs of lines, that with the most."""
        runs = {
            number: sum(one != other for one, other in pairwise(self.column(number))) + 1
            for number in range(int(self.indexed), self.token if len(self.sentences) == 1 else 0)
            if number not in self.tags
        }
        fitting = [number for number in runs if 1 < runs[number] <= len(self.rows) / 2]
        return max(fitting, key=runs.__getitem__, default=None)

    @cached_property
    def breaks(self) -> frozenset[str]:
        """Among characters, or in an unspaced script, a space is a token, as is one empty cell."""
        tokens = self.column(self.token)
        if len(self.sentences) > 1 or not tokens:
            return frozenset()
        if max(tokens) < "\u0590" and max(map(len, tokens)) > 1:
            return frozenset(["", " "])
        return frozenset([""] if not tokens[-1] or tokens.count("") > 1 else [])


def sample_of(lines: Sequence[str], options: ReadOptions) -> Sample:
    """The lines as they split at the first separator that shows a column of tags."""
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
    last = sample.tally(sample.width - 1)
    if sample.is_grouped and sample.regularity == 1 and 2 * len(last) <= len(sample.rows) + 2:
        tabbed = any("\t" in line for line in source.head)
        if tabbed or sample.width == 2 or not any(map(_DIGIT.search, sample.column(0))):
            return Claim.DAMAGED
    return None


def is_conllu(sample: Sample) -> bool:
    return sample.width == conllu.WIDTH and not sample.tags and conllu.fits(sample.rows)


def survey(source: Source) -> Columns | None:
    """The file's columns, or None for CoNLL-U. Whatever they leave out is noted on `source`."""
    options = source.options
    sample = sample_of([line for _, line in islice(source.lines(), SURVEY_LINES)], options)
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
    names = {str(number): name for number, name in enumerate(options.label_names)}
    closes = False
    for number, spelling in tags.items():
        read = cache(spelling.read)
        sequences = [
            [read(names.get(value, value)) or "O" for value in sample.column(number, sentence)]
            for sentence in sample.sentences
        ]
        closes = closes or any(tag[0] in "ELSU" for sequence in sequences for tag in sequence)
        if number == min(tags):
            report_scheme(source, sequences, spelling)
    words = [sample.column(token, sentence) for sentence in sample.sentences]
    if decoration := _decoration(sample.column(token)):
        source.note(f"tokens such as {show(words[0][0])} were read without the mark that all have")
        words = [[undecorated(decoration, word) for word in sentence] for sentence in words]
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
        vacant=tuple(c for c in others if not sample.tally(c)),
        closes=closes,
        spacing=Spacing(words, options.joiner),
        decoration=decoration,
        header=sample.header,
        breaks=sample.breaks,
        breaks_at_index=indexed and len(sample.sentences) == 1 and sample.sentence is None,
    )


def _decoration(tokens: Sequence[str]) -> re.Pattern[str] | None:
    # Codes such as A1 and numbers such as 12 fit a pattern too.
    has_words = len(tokens) > 2 and any(":" in token or token[:1] > "\u2e80" for token in tokens)
    fitting = (pattern for pattern in DECORATIONS if all(map(pattern.fullmatch, tokens)))
    return next(fitting, None) if has_words else None


def undecorated(decoration: re.Pattern[str] | None, token: str) -> str:
    return match[1] if decoration and (match := decoration.fullmatch(token)) else token


def _entity_columns(sample: Sample, options: ReadOptions) -> dict[int, Spelling]:
    """Chunks and word boundaries cover most tokens. They are read only if there is nothing else."""

    def is_chunks(number: int) -> bool:
        values = sample.tally(number)
        labels = {value[2:] for value in values}
        return 2 * values["O"] <= len(sample.rows) and labels <= _CHUNKS | {""}

    entities = {c: spelling for c, spelling in sample.tags.items() if not is_chunks(c)}
    return entities if entities and not options.tag_columns else sample.tags


def _why_no_tags(sample: Sample, are_named: bool) -> str:
    if are_named:
        return (
            f"the lines have {sample.width} columns, so the token and tags cannot be those named."
        )
    values = sample.tally(sample.width - 1)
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
        values = sample.tally(number)
        if spelling_of(values) is BARE and 2 * values["O"] >= values.total():
            source.note(
                f"column {number + 1} looks like labels, and was not read. Read it with "
                f"{setting('tag_columns', str(number + 1))}",
                warn=True,
            )
    if levels > 1:
        source.note(f"{levels} tag columns were read as levels of nested entities")
