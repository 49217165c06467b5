"""Inline markup: labels written inside a text, as in `Go to [Port Oak](LOC)`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from html import unescape

from runexp.api import InputError, Span
from runexp.api.formats import Spacing, setting, show
from runexp_plugins.formats.tagging import BARE, spans_of, spelling_of, tag_of

# Attributes that give an element's label, as in <ENAMEX TYPE="PERSON">.
LABEL_ATTRIBUTES = ("type", "label", "category", "class", "sem")
# Generic entity elements, and further attributes that may hold their label.
ANY_ENTITY = frozenset({"entity", "ent", "ne", "ner", "span", "mention", "annotation", "mark"})
_NAMING_ATTRIBUTES = ("tag", "kind", "cat", "entity", "name", "value")
# Structural elements, which are never entities.
TEXT_ELEMENTS = frozenset(
    {"text", "s", "sent", "sentence", "p", "paragraph", "seg", "body", "abstract", "content"}
)
_STYLE_ELEMENTS = frozenset({"b", "i", "u", "em", "strong", "hi", "br", "lb", "sup", "sub"})
LAYOUT_ELEMENTS = TEXT_ELEMENTS | _STYLE_ELEMENTS | {"w", "tok", "token", "pc"}

# Markup is detected in this many characters at the start of a text.
_SEARCHED = 2000
_NAME = r"[^\W\d][\w-]{0,60}"
_TAG = re.compile(
    rf"<START:(?P<start>{_NAME})> ?| ?<END>"
    rf"|<(?:(?P<close>/|e_(?=\w+mex))|b_(?=\w+mex))?(?P<name>{_NAME})"
    rf"(?P<attributes>\s[^<>]{{0,500}}?)?(?P<empty>/)?>"
)
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*["']?([^"'\s]+)""")
# WikiNER has a part of speech between the word and its tag.
_SLASHED = re.compile(rf"(.+?)(?:/|\|(?:[^|]+\|)?|_(?=O$|[BIES]-))({_NAME})")
# If only entities are tagged, this stricter pattern rules out "and/or" and "TCP/IP".
_SURELY_SLASHED = re.compile(r"[^/]*[^\W\dA-Z]/([BIES]-)?[A-Z]{3,}")
_ASIDE = re.compile(r"\[[A-Z_]+ [^\[\]]+\]$|\[[^\[\]]+\][A-Z]+$")
_USUAL_LABEL = re.compile(r"PER(S|SON)?|LOC(ATION)?|ORG(ANI[SZ]ATION)?|MISC|GPE")

Marked = tuple[str, list[Span]]


@dataclass(frozen=True)
class Style:
    """One way of marking labels inside a text."""

    example: str
    detect: Callable[[str], object]
    strip: Callable[[str], Marked]


def _flat(example: str, *patterns: str) -> Style:
    """A style whose marks do not nest. Each pattern has the groups `text` and `label`."""
    numbered = (re.sub(r"\?P<(\w+)>", rf"?P<\g<1>{n}>", p) for n, p in enumerate(patterns))
    pattern = re.compile("|".join(numbered))
    return Style(example, partial(_has_flat, pattern), partial(_strip_flat, pattern))


def _has_flat(pattern: re.Pattern[str], marked: str) -> bool:
    for match in pattern.finditer(marked):
        found = {name[:-1]: value for name, value in match.groupdict().items() if value}
        # Prose has "[BREAKING NEWS] ...", "[UPDATE 2] ..." and "... [CROWD CHEERS]".
        is_aside = _ASIDE.match(match[0]) and (
            match.start() == 0 or not re.search(r"[a-z]|[^ -~]", match[0])
        )
        if not is_aside or _USUAL_LABEL.fullmatch(found["label"]):
            return True
    return False


def _strip_flat(pattern: re.Pattern[str], marked: str) -> Marked:
    parts, spans, size, done = [], [], 0, 0
    for match in pattern.finditer(marked):
        found = {name[:-1]: value for name, value in match.groupdict().items() if value}
        parts += [marked[done : match.start()], found["text"]]
        size, done = size + len(parts[-2]) + len(parts[-1]), match.end()
        spans.append(Span(size - len(found["text"]), size, found["label"]))
    return "".join([*parts, marked[done:]]), spans


def label_of(name: str, attributes: Iterable[tuple[str, str]]) -> str | None:
    """The label that an element gives its text, if any."""
    if name.lower() in LAYOUT_ELEMENTS and name.islower():
        return None
    values = {key.lower(): value.strip() for key, value in attributes}
    keys = (*LABEL_ATTRIBUTES, *(_NAMING_ATTRIBUTES if name.lower() in ANY_ENTITY else ()))
    return next(filter(None, map(values.get, keys)), name)


def _unescape(text: str) -> str:
    """`html.unescape` alone would also replace the "&copy" of "print&copy"."""
    return re.sub(r"&#?\w+;", lambda match: unescape(match[0]), text)


def _strip_tags(marked: str) -> Marked:
    parts, spans, size, done = [], [], 0, 0
    opened: list[tuple[str | None, str | None, int]] = []
    for tag in _TAG.finditer(marked):
        parts.append(_unescape(marked[done : tag.start()]))
        size, done, name = size + len(parts[-1]), tag.end(), tag["name"]
        if tag["empty"]:
            continue
        if tag["start"] or (name and not tag["close"]):
            label = tag["start"] or label_of(name, _ATTRIBUTE.findall(tag["attributes"] or ""))
            opened.append((name, label, size))
            continue
        if not opened or opened[-1][0] != name:
            raise InputError(f"{tag[0].strip()} closes no tag. Pair the tags within each text.")
        _, label, start = opened.pop()
        if label and start < size:
            spans.append(Span(start, size, label))
    if opened:
        name = opened[-1][0] or "START"
        raise InputError(f"<{name}> is never closed. Pair the tags within each text.")
    parts.append(_unescape(marked[done:]))
    return "".join(parts), spans


def _has_tags(marked: str) -> bool:
    tags = _TAG.finditer(marked)
    return any(t["start"] or (t["close"] and t["name"] not in _STYLE_ELEMENTS) for t in tags)


def _are_all_slashed(words: Sequence[str]) -> bool:
    return sum(bool(_SLASHED.fullmatch(word)) for word in words) >= 0.8 * len(words)


def _has_slashes(marked: str) -> bool:
    words = marked.split()
    return len(words) > 1 and (
        _are_all_slashed(words) or any(map(_SURELY_SLASHED.fullmatch, words))
    )


def _strip_slashes(marked: str) -> Marked:
    words, values = [], []
    are_all = _are_all_slashed(marked.split())
    for item in marked.split():
        tagged = item if are_all or _SURELY_SLASHED.match(item) else f"{item}/O"
        if not (match := _SLASHED.fullmatch(tagged)):
            raise InputError(f"{show(item)} has no tag. Write each word as in Oak/LOC, or Oak/O.")
        words.append(match[1])
        values.append("O" if match[2] == "o" else match[2])
    text, tokens = Spacing([words]).join(words)
    spelling = spelling_of(Counter(values), is_named=True) or BARE
    tags = [tag_of(value, (), spelling) for value in values]
    spans = spans_of(tags, spelling, lambda kind, token: None)
    return text, [Span(tokens[s.start][0], tokens[s.end - 1][1], s.label) for s in spans]


_TEXT, _LABEL = r"(?P<text>[^\[\]{}<>]{1,300}?)", rf"(?P<label>{_NAME})"
STYLES = {
    "tags": Style("<LOC>Oak</LOC>", _has_tags, _strip_tags),
    "links": _flat(
        "[Oak](LOC)",
        rf"\[{_TEXT}\]\({_LABEL}(:[^()/]{{1,300}})?\)",
        rf"""\[{_TEXT}\]\{{[^{{}}]{{0,300}}?"entity": ?"{_LABEL}"[^{{}}]{{0,300}}\}}""",
    ),
    "brackets": _flat(
        "[LOC Oak]",
        rf"\[{_LABEL} : {_TEXT}\]",
        rf"\[(?P<label>[A-Z][A-Z_]{{1,60}}) {_TEXT} ?\]",
        rf"\[[@$]{_TEXT}#{_LABEL}\*\]",
        rf"\[(?P<label>[A-Z][A-Z_]{{1,60}})\] ?{_TEXT} ?\[/[A-Z_]{{2,61}}\]",
        rf"\[{_TEXT}\]_?(?P<label>[A-Z][A-Z_]{{2,60}})\b",
        rf"\[{_TEXT} \| {_LABEL}\]",
    ),
    "braces": _flat("{{LOC:Oak}}", rf"\{{\{{{_LABEL}: ?{_TEXT}\}}\}}"),
    "angles": _flat("<Oak:LOC>", rf"<{_TEXT}:(?P<label>[A-Z][A-Z_]{{1,60}})>"),
    "slashes": Style("Oak/LOC", _has_slashes, _strip_slashes),
}


def style_of(text: str) -> str | None:
    start = text[:_SEARCHED]
    if not re.search(r"[\[{</|]|_[BIESO]", start):
        return None
    return next((name for name, style in STYLES.items() if style.detect(start)), None)


def advice(style: str) -> str:
    return f"markup such as {STYLES[style].example}. Read it with {setting('markup', style)}"
