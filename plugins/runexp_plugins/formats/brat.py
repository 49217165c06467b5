"""BRAT's standoff format: for each document, a .txt file, and an .ann file of its labels."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from runexp.api import Example
from runexp.api.formats import MAX_LINE_CHARACTERS, NO_FIELD, Claim, Source, show
from runexp_plugins.formats.records import Dialect, RawSpan, Record, read_records
from runexp_plugins.formats.records.dialects import discontinuous

FOLDERS = True
EXTENSIONS = (".ann",)

BRAT = Dialect("brat")

_FILE = re.compile(r"(.+)\.(txt|ann)(\.gz)?", re.IGNORECASE)
# BRAT has a tab after the id and before the mention, and spaces elsewhere. Scripts mix them up.
_SPAN = re.compile(
    r"(T\S*)\s++([^\t]{1,200}?)\s++(\d{1,12}\s\d{1,12}(?:; ?\d{1,12}\s\d{1,12})*)(?:[\t ](.*))?"
)
_RELATION = re.compile(r"R\S*\s+(\S+)\s+[^\s:]+:(\S+)\s+[^\s:]+:(\S+)\s*")
# A normalisation: the span, the database and its id as in Wikipedia:534366, and the row's name.
_LINK = re.compile(r"N\d*\s+\S+\s+(\S+)\s+(\S+)\s*(.*?)\s*")
# By the first character of an id: what the line is, and whether to warn that it is not read.
_OTHERS = {
    "E": ("events, of which only the triggers were read", True),
    "A": ("attributes, not read", True),
    "M": ("attributes, not read", True),
    "*": ("equivalences, not read", True),
    "N": ("links to a database that name no span or id, skipped", True),
    "#": ("notes skipped", False),
}
_OTHER = re.compile(r"([EAMN#]\d*|\*)\t|([EAMN#]\d+|\*) ")


def claim(source: Source) -> Claim | None:
    if not source.path.is_dir():
        is_named = _kind(source.path) == "ann"
        first = source.head[0]
        return Claim.GRAMMAR if is_named and (_SPAN.match(first) or _OTHER.match(first)) else None
    entries = [entry for entry in source.path.iterdir() if not entry.name.startswith(".")]
    # Look in subfolders only if there are no other files here, which would be other splits.
    if all(entry.is_dir() or entry.suffix == ".conf" for entry in entries):
        entries = _files(source.path)
    return Claim.GRAMMAR if "ann" in map(_kind, entries) else None


def read(source: Source) -> Iterator[Example]:
    """Each document is one record, with its file name as the id."""
    is_folder = source.path.is_dir()
    folder = source.path if is_folder else source.path.parent
    paths = _files(folder) if is_folder else sorted(folder.iterdir())
    documents: dict[str, dict[str, Path]] = {}
    for path in paths:
        if match := _FILE.fullmatch(path.relative_to(folder).as_posix()):
            documents.setdefault(match[1], {})[match[2].lower()] = path
    for name, files in documents.items():
        if not is_folder and source.path not in files.values():
            continue
        if "txt" not in files:
            raise source.member(files["ann"]).error(
                None, f"the text that it labels, {name}.txt, is missing. Put it beside this file."
            )
        text = _read_text(source.member(files["txt"]))
        if "ann" not in files:
            source.member(files["txt"]).note(
                "texts with no .ann file, read as unlabelled", 1, warn=True
            )
        if "ann" not in files or source.options.spans_field == NO_FIELD:
            yield Example(name, text, line=1)
            continue
        member = source.member(files["ann"])
        # Options that name fields apply to the corpus's other files, not to BRAT.
        member.options = member.options.model_copy(update=_NO_FIELDS)
        with source.member(files["txt"]).open() as file:
            has_bom = file.read(3) == codecs.BOM_UTF8
        yield from read_records(member, partial(_document, name, text, has_bom))


_NO_FIELDS = dict.fromkeys(["text_field", "spans_field", "class_field", "id_field", "markup"])


def _kind(path: Path) -> str | None:
    return match[2].lower() if (match := _FILE.fullmatch(path.name)) else None


def _files(folder: Path) -> list[Path]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(
        p for p in paths if not any(part[0] == "." for part in p.relative_to(folder).parts)
    )


def _read_text(source: Source) -> str:
    pieces, size = [], 0
    for _, piece in source.pieces(MAX_LINE_CHARACTERS + 1, keep_ends=True):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_LINE_CHARACTERS:
            raise source.error(
                None, f"the text is longer than {MAX_LINE_CHARACTERS:,} characters. Divide it."
            )
    return "".join(pieces)


def _document(name: str, text: str, has_bom: bool, source: Source) -> Iterator[tuple[int, Record]]:
    spans, relations = [], []
    links: dict[str, dict[str, str]] = {}
    shift = int(has_bom and _counts_bom(source, text))
    if shift:
        source.note("texts whose offsets count a byte order mark, read without it", 1)
    for number, line in source.lines():
        if match := _SPAN.fullmatch(line):
            spans.append(_span(source, number, match, text, shift))
        elif match := _RELATION.fullmatch(line):
            relations.append((number, {"type": match[1], "from_id": match[2], "to_id": match[3]}))
        elif (match := _LINK.fullmatch(line)) and match[1].startswith("T"):
            links.setdefault(match[1], {})[match[2]] = match[3]
        elif _OTHER.match(line):
            kind, warn = _OTHERS[line[0]]
            source.note(kind, number, warn=warn)
        elif line.strip():
            raise source.error(
                number,
                f"{show(line)} is not a line of BRAT. Write a span as T1, a tab, its label, start "
                "and end, a tab and its mention.",
            )
    spans = [span._replace(link=_link(links.get(span.name))) for span in spans]
    kept = []
    for number, relation in relations:
        if "E" in (relation["from_id"][0], relation["to_id"][0]):
            source.note("relations of events, not read", number, warn=True)
        else:
            kept.append(relation)
    yield 1, {"id": name, "text": text, "spans": spans, "relations": kept}


def _link(names: dict[str, str] | None) -> Record | None:
    """Several ids of one span are joined by bars, as in PubTator."""
    if names is None:
        return None
    return {"link": "|".join(names), "link_name": "|".join(filter(None, names.values())) or None}


def _counts_bom(source: Source, text: str) -> bool:
    """Whether offsets count the BOM. In BRAT they do, unless an editor added it afterwards."""
    spans = [span for _, line in source.lines() if (span := _SPAN.fullmatch(line)) and span[4]]
    readings = text, text.replace("\r\n", "\n")
    with_bom, without = (
        sum(r.startswith(span[4], int(span[3].split()[0])) for r in texts for span in spans)
        for texts in ([f"\ufeff{reading}" for reading in readings], readings)
    )
    return with_bom >= without


def _span(source: Source, number: int, match: re.Match[str], text: str, shift: int) -> RawSpan:
    name, label, offsets, mention = match.groups()
    mention = mention and mention.removeprefix("\ufeff")
    parts = sorted([max(int(n) - shift, 0) for n in part.split()] for part in offsets.split(";"))
    # BRAT splits a span at each line end. Parts with only whitespace between them are one span.
    gaps = [(one[1], other[0]) for one, other in pairwise(parts)]
    readings = (text, text.replace("\r\n", "\n")) if gaps else (text,)
    if all(any(reading[start:end].strip() for start, end in gaps) for reading in readings):
        pieces = [RawSpan(BRAT, start, end, label, name=name, line=number) for start, end in parts]
        return discontinuous(pieces, partial(source.note, line=number))
    return RawSpan(BRAT, parts[0][0], parts[-1][1], label, mention or None, name=name, line=number)
