"""HTML for an example with its spans marked, for notebooks and reports.

`runexp.records` imports this module, so its `Example` and `Span` are annotated here as `Any`.
"""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any
from zlib import crc32


def highlighted(example: Any) -> str:
    """Spans may nest. A relation, or a span that crosses another, is listed after the text."""
    text, parts, at = example.text, [], 0
    opened: list[Any] = []
    listed: list[Any] = []

    def close(up_to: int) -> None:
        nonlocal at
        while opened and opened[-1].end <= up_to:
            span = opened.pop()
            parts.append(f"{escape(text[at : span.end])}{_closing(span)}")
            at = span.end

    for span in sorted(example.spans or (), key=lambda span: (span.start, -span.end)):
        close(span.start)
        if span.subject or (opened and span.end > opened[-1].end):
            listed.append(span)
            continue
        parts.append(f"{escape(text[at : span.start])}{_opening(span, text)}")
        opened.append(span)
        at = span.start
    close(len(text))
    body = "".join([*parts, escape(text[at:]), *_below(listed, text)])
    # Those classes keep a notebook from reading $...$ as a formula.
    return (
        '<p dir="auto" class="tex2jax_ignore mathjax_ignore" '
        f'style="white-space:pre-wrap;line-height:2">{body}</p>'
    )


def _below(spans: Iterable[Any], text: str) -> Iterator[str]:
    for span in spans:
        subject = f"{text[span.subject.start : span.subject.end]} → " if span.subject else ""
        mention = escape(text[span.start : span.end])
        yield f"<br>{escape(subject)}{_opening(span, text)}{mention}{_closing(span)}"


def _opening(span: Any, text: str) -> str:
    hue = crc32(span.label.encode(errors="replace")) % 360
    is_class = (span.start, span.end, span.subject) == (0, len(text), None)
    colour = "none" if is_class else f"hsl({hue} 80% 60% / .35)"
    title = "" if span.score is None else f' title="{span.score:.2f}"'
    return f'<mark{title} style="background:{colour};color:inherit;padding:2px;border-radius:4px">'


def _closing(span: Any) -> str:
    return f" <small><b>{escape(span.label)}</b></small></mark>"
