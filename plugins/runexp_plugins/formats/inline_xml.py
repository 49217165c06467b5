"""XML whose elements mark the entities within each text: `<s>Go to <LOC>Oak</LOC></s>`."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from xml.parsers import expat

from runexp.api import Example, InputError
from runexp.api.formats import MAX_LINE_CHARACTERS, NO_FIELD, Claim, Source, setting, show, suggest
from runexp_plugins.formats import conll, sgml
from runexp_plugins.formats.markup import ANY_ENTITY, LAYOUT_ELEMENTS, TEXT_ELEMENTS, label_of
from runexp_plugins.formats.records import EXACT, RawSpan, Record, read_records
from runexp_plugins.formats.records.fields import TEXT

EXTENSIONS = (".xml", ".sgml", ".sgm")
MAX_DEPTH = 64

_PIECE = 1 << 16
# Element names for a whole text. <address> may be either a text or one of its entities.
_TEXTS = TEXT_ELEMENTS | set(TEXT)
# Element names for a record's other fields, in XML that is a table with no inline labels.
_FIELDS = frozenset({"id", "label", "category", "class", "polarity", "sentiment", "intent"})
# Element names that wrap the text between entities.
_PLAIN = re.compile(r"(?i)plain_?(text)?|o|outside|no[nt]?_?entity")
_STANDOFF = re.compile(r"(start|begin|from|(char)?offsets?|spans)(_?(node|offset|pos|char))?", re.I)
_TOKEN_LABELS = frozenset({"ne", "ner", "entity", "bio", "label"})
# Whitespace with a line end. At the start of a text it is indentation.
_INDENT = re.compile(r"[ \t]*\n\s*")
_ADVICE = (
    f"Mend it, or if each line is a text with tags in it, set {setting('format', 'text')} and "
    f"{setting('markup', 'tags')}."
)

# An element's path: the names of its ancestors, and its own.
ElementPath = tuple[str, ...]
# The line, the path, and the content: attributes for a start tag, text, or None for an end tag.
Event = tuple[int, ElementPath, Mapping[str, str] | str | None]
Events = Callable[[Source], Iterator[Event]]


@dataclass
class _Element:
    """Statistics of all the elements that have one path."""

    line: int = 0
    has_text: bool = False
    # Whether an attribute seems to label something.
    has_label: bool = False
    # The number of its texts with a leading or trailing space, minus the number without.
    padded: int = 0
    # Whether its text needs no spaces added: it has them, or its script uses none.
    is_spaced: bool = False
    # Whether it wraps the text between entities.
    is_plain: bool = False
    children: dict[str, None] = field(default_factory=dict)
    # The siblings that it comes straight after.
    follows: set[str] = field(default_factory=set)


def claim(source: Source) -> Claim | None:
    start = source.head[0].lstrip()
    if not re.match(r"<[?!\w]", start):
        return None
    # A token file may have tags such as <s> on lines of their own.
    if len(source.head) > 2 and conll.claim(source) is Claim.COLUMNS and start.count("<") == 1:
        return None
    try:
        _choose_parser(source)
    except InputError:
        # `read` will report the error. Tagged lines with no root element are left to `text`.
        is_meant = start.startswith(("<?xml", "<!DOCTYPE")) or ".xml" in source.path.suffixes
        has_root = re.fullmatch(r"<[^<>]*>\s*", start) and len(source.head) > 1
        return Claim.DAMAGED if is_meant or has_root else None
    return Claim.GRAMMAR


def read(source: Source) -> Iterator[Example]:
    events = _choose_parser(source)
    if events is _sgml_events:
        source.note("this is not well-formed XML, and was read as SGML")
    tree = _element_statistics(source, events)
    paths = _choose_texts(source, tree)
    is_labelled = any(
        label_of(path[-1], ())
        for path in tree
        for depth in range(1, len(path))
        if path[:depth] in paths
    )
    if not is_labelled:
        source.note("no element marks an entity within a text, so the records are unlabelled")
    return read_records(source, partial(_records, events, tree, paths, is_labelled))


def _choose_parser(source: Source) -> Events:
    """Strict XML if the file parses as that, and otherwise SGML."""
    try:
        deque(_events(source), maxlen=0)
    except InputError:
        if source.options.markup or any("<!DOCTYPE" in line for line in source.head):
            raise
        deque(_sgml_events(source), maxlen=0)
        return _sgml_events
    return _events


def _sgml_events(source: Source) -> Iterator[Event]:
    """Parse as SGML. Top-level elements must share one name, with no text between them."""
    names: set[str] = set()
    for line, path, content in _events(source, sgml.as_xml(source)):
        names.update(path[1:2])
        if len(names) > 1 or (len(path) == 1 and isinstance(content, str) and content.strip()):
            raise source.error(line, f"this line has text outside every document. {_ADVICE}")
        yield line, path, content


def _events(source: Source, pieces: Iterator[tuple[int, str]] | None = None) -> Iterator[Event]:
    parser = expat.ParserCreate()
    events: list[Event] = []
    path: ElementPath = ()
    first = 0

    def line() -> int:
        return parser.CurrentLineNumber + max(first - 1, 0)

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal path
        path = (*path, name.rpartition(":")[2])
        if len(path) > MAX_DEPTH:
            refuse(f"the XML nests too deeply, past {MAX_DEPTH} levels. Simplify it.")
        events.append((line(), path, attributes))

    def end(name: str) -> None:
        nonlocal path
        events.append((line(), path, None))
        path = path[:-1]

    def refuse(cause: str) -> None:
        raise source.error(line(), cause)

    def refuse_entity(name: str, *_: object) -> None:
        refuse(
            f'the XML has the entity "{name}", and entities are never expanded or fetched. Write '
            "its text in its place, and remove its declaration."
        )

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: events.append((line(), path, text))
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        # Nothing may stand before the declaration, but editors leave blank lines there.
        for number, piece in dropwhile(
            lambda item: item[1].isspace(), pieces or source.pieces(_PIECE)
        ):
            first = first or number
            parser.Parse(piece)
            yield from events
            events.clear()
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise source.error(
            line(),
            f"this is not well-formed XML ({expat.ErrorString(error.code)}). {_ADVICE}",
        ) from error
    yield from events


def _element_statistics(source: Source, events: Events) -> dict[ElementPath, _Element]:
    tree: dict[ElementPath, _Element] = defaultdict(_Element)
    previous: ElementPath = ()
    for line, path, content in events(source):
        if isinstance(content, str):
            tree[path].has_text |= not content.isspace()
            tree[path].padded += 1 if content != content.strip(" ") else -1
            tree[path].is_spaced |= content != content.strip(" ") or content > "\u2e80"
        elif content is None:
            previous = path
        else:
            if previous[:-1] == path[:-1]:
                tree[path].follows.update(previous[-1:])
            tree[path].line = tree[path].line or line
            tree[path].has_label |= bool(_FIELDS.intersection(map(str.lower, content)) - {"id"})
            tree[path[:-1]].children[path[-1]] = None
            offsets = [
                key
                for key, value in content.items()
                if _STANDOFF.fullmatch(key) and value[:1].isdigit()
            ]
            is_read = source.options.spans_field != NO_FIELD
            if offsets and is_read and path[-1].lower() not in LAYOUT_ELEMENTS:
                raise source.error(
                    line,
                    f"<{path[-1]}> gives its place by the attribute {show(offsets[0])}. That is "
                    "standoff XML, and only inline XML is read. Convert it to BRAT or JSON lines, "
                    f"or read only the texts with {setting('spans_field', NO_FIELD)}.",
                )
    for path, element in tree.items():
        element.is_plain = bool(path) and _is_plain(tree, path)
    if any(path[-1].lower() == "html" for path in tree if 0 < len(path) < 3):
        raise source.error(1, "this is an HTML page. Give its text, one record a line.")
    return dict(tree)


def _is_plain(tree: Mapping[ElementPath, _Element], path: ElementPath) -> bool:
    """Whether the element wraps non-entity text: by its name, or as it alternates with entities."""
    name, element, parent = path[-1], tree[path], tree[path[:-1]]
    siblings = {other: tree[(*path[:-1], other)] for other in parent.children if other != name}
    if parent.has_text or element.children or not siblings:
        return False
    turns = {
        other.lower()
        for other, sibling in siblings.items()
        if other in element.follows and name in sibling.follows and sibling.has_text
    }
    has_the_spaces = element.padded > 0 and all(s.padded <= 0 for s in siblings.values())
    is_filler = name.lower() == "text" or (turns & ANY_ENTITY and not name.isupper())
    return bool(_PLAIN.fullmatch(name)) or (
        bool(turns - _FIELDS)
        and name.lower() not in ANY_ENTITY | (LAYOUT_ELEMENTS - {"text"})
        and (has_the_spaces or (bool(is_filler) and element.is_spaced))
    )


def _choose_texts(source: Source, tree: Mapping[ElementPath, _Element]) -> set[ElementPath]:
    """The paths of the elements that are each one record."""

    def outermost(path: ElementPath) -> Iterator[ElementPath]:
        element = tree[path]
        inner = [tree[(*path, name)] for name in element.children]
        names = {name.lower() for name in element.children}
        # An address may be all entities, with no text of its own between them.
        is_marked = not names & (_TEXTS | _FIELDS) and any(child.has_text for child in inner)
        is_named = bool(path) and path[-1].lower() in _TEXTS
        is_marked = is_marked and (is_named or (len(names) > 1 and len(path) > 1))
        # A news story's BODY may have a byline of its own above its TEXT.
        has_body = "TEXT" in element.children and tree[(*path, "TEXT")].children
        if (element.has_text and not has_body) or is_marked or any(c.is_plain for c in inner):
            yield path
        else:
            for name in element.children:
                yield from outermost((*path, name))

    found = list(outermost(()))
    if wanted := source.options.text_field:
        named = [path for path in tree if path[-1:] == (wanted,)]
        if not named:
            known = {name for path in tree for name in path}
            raise source.error(None, f"there is no element <{wanted}>. {suggest(wanted, known)}")
    else:
        named = [path for path in found if tree[path].children or path[-1].lower() in _TEXTS]
    if not named and len({path[-1] for path in found}) > 1:
        raise source.error(
            tree[found[0]].line,
            f"the elements {show([path[-1] for path in found])} all hold text, and none marks "
            f"entities in it. Name the one that is a record with {setting('text_field')}.",
        )
    chosen = set(named or found)
    names = sorted({path[-1] for path in chosen})
    for path, element in tree.items():
        is_within = any(path[: len(other)] == other for other in chosen)
        is_around = any(other[: len(path)] == path for other in chosen)
        if not is_within and (
            element.has_label or element.has_text or (path in found and not is_around)
        ):
            source.note(
                f"what the elements <{path[-1]}> hold was not read, first at line {element.line}. "
                f"XML is read for the texts in {show(names)}, and the entities inside them",
                warn=path[-1].lower() not in ("id", "docno", "docid", "doctype"),
            )
    return chosen


def _records(
    parse: Events,
    tree: Mapping[ElementPath, _Element],
    paths: set[ElementPath],
    is_labelled: bool,
    source: Source,
) -> Iterator[tuple[int, Record]]:
    events, options = parse(source), source.options
    # Counts the label sequences of records that have no text outside their elements.
    label_rows: Counter[tuple[str, ...]] = Counter()
    for line, path, attributes in events:
        if path in paths and isinstance(attributes, Mapping):
            text, spans = _text(source, line, path, events, tree)
            if not tree[path].has_text and len(label_rows) < 2:
                label_rows[tuple(str(span.label) for span in spans)] += 1
            record: Record = {**attributes, options.text_field or "text": text}
            if "xml:id" in record:
                record["id"] = record.pop("xml:id")
            yield line, record | ({"spans": spans} if is_labelled else {})
    if len(label_rows) == 1 and label_rows.total() > 2:
        source.note(
            f"every record is the elements {show(list(*label_rows))}, which were read as the "
            "spans of one text. If they are columns, name the text's with "
            f"{setting('text_field')}",
            warn=True,
        )


def _text(
    source: Source,
    first: int,
    root: ElementPath,
    events: Iterator[Event],
    tree: Mapping[ElementPath, _Element],
) -> tuple[str, list[RawSpan]]:
    """The text of the element that has just started, and the spans within it."""
    pieces: list[str] = []
    has_own_text, is_indent = tree[root].has_text, False
    children = [tree[(*root, name)] for name in tree[root].children]
    gap = "" if any(child.is_plain and child.is_spaced for child in children) else " "
    # MUC marks each entity with a TYPE. Its other elements, such as <P>, only shape the text.
    is_muc = any(name.lower() == "enamex" for path in tree for name in path[-1:])
    spans, opened, size = [], list[tuple[str | None, int]](), 0
    for line, path, content in events:
        if path != root and path[-1] in ("DOCNO", "DOCID"):
            continue
        if isinstance(content, str):
            # Where an element is all entities, each may have a line of its own.
            if path == root and not has_own_text and ("\n" in content or is_indent):
                content, is_indent = gap * (bool(size) and not is_indent), True
            pieces.append(content)
            size += len(content)
            if size > MAX_LINE_CHARACTERS:
                raise source.error(
                    first, f"the text is longer than {MAX_LINE_CHARACTERS:,} characters. Divide it."
                )
        elif content is not None:
            is_indent = False
            is_label = not tree[path].is_plain and bool(content or not is_muc)
            opened.append((label_of(path[-1], content.items()) if is_label else None, size))
            if opened[-1][0] is None and _TOKEN_LABELS & {key.lower() for key in content}:
                source.note(f"<{path[-1]}> elements whose labels were not read", line, warn=True)
        elif path == root:
            break
        else:
            label, start = opened.pop()
            if label and start < size:
                spans.append((start, size, label))
            elif label:
                source.note(f"empty <{path[-1]}> elements, skipped", line, warn=True)
    text = "".join(pieces)
    indent = _INDENT.match(text)
    start = indent.end() if indent else 0
    trailing = text[len(text.rstrip()) :]
    end = max(start, len(text.rstrip())) if "\n" in trailing or not has_own_text else len(text)
    kept = [
        (max(one, start) - start, min(other, end) - start, label) for one, other, label in spans
    ]
    return text[start:end], [RawSpan(EXACT, *span) for span in kept if span[0] < span[1]]
