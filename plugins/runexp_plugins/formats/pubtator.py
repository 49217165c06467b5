"""PubTator: an article's title and abstract on a line each, then a line for each mention."""

import re
from collections.abc import Iterator
from typing import Any

from runexp.api import Example
from runexp.api.formats import Claim, Source, show
from runexp_plugins.formats.records import Dialect, RawSpan, Record, read_records

EXTENSIONS = (".pubtator",)

PUBTATOR = Dialect("pubtator")

_PASSAGE = re.compile(r"([^\s|]+)\|([ta])\|(.*)")
_MENTION = re.compile(r"([^\s|]+)\t(\d{1,12})\t(\d{1,12})\t([^\t]*)\t([^\t]*\S)(\t.*| *)")
_RELATION = re.compile(r"([^\s|]+)\t[^\d\t][^\t]*\t[^\t]+\t[^\t]+(\t.*)?")
_NO_CONCEPT = ("", "-", "-1")


def claim(source: Source) -> Claim | None:
    title, *rest = source.head
    first = _PASSAGE.fullmatch(title)
    if not first or first[2] != "t":
        return None
    follows = (
        not rest or not rest[0].strip() or rest[0].startswith((f"{first[1]}|a|", f"{first[1]}\t"))
    )
    return Claim.GRAMMAR if follows else None


def read(source: Source) -> Iterator[Example]:
    return read_records(source, _articles)


def _articles(source: Source) -> Iterator[tuple[int, Record]]:
    # A file with no mentions at all is unlabelled.
    is_labelled = any(_MENTION.fullmatch(line) for _, line in source.lines())
    first, article = 0, dict[str, Any]()
    for number, line in source.lines():
        match = _PASSAGE.fullmatch(line) or _MENTION.fullmatch(line) or _RELATION.fullmatch(line)
        if match and match.re is _PASSAGE and match[2] == "t":
            if article:
                yield first, article
            first, article = number, {"id": match[1], "text": match[3]}
            article |= {"spans": []} if is_labelled else {}
        elif not line.strip():
            continue
        elif not match or match[1] != article.get("id"):
            raise source.error(
                number,
                f"{show(line)} is not a PubTator line of the article above it. After ID|t|title "
                "and ID|a|abstract, give the ID, start, end, mention and label, with tabs between.",
            )
        elif match.re is _PASSAGE:
            article["text"] += f" {match[3]}" if match[3] else ""
        elif match.re is _MENTION:
            start, end = int(match[2]), int(match[3])
            # The NCBI disease corpus has spaces in its texts for the quotes in its mentions.
            found = article["text"][start:end]
            mention = found if match[4].replace('"', " ") == found else match[4]
            concept = match[6].partition("\t")[2].partition("\t")[0].strip()
            link = None if concept in _NO_CONCEPT else {"link": concept}
            span = RawSpan(PUBTATOR, start, end, match[5], mention, line=number, link=link)
            article["spans"].append(span)
        else:
            kind = "PubTator relations, not read. They join a database's concepts, and not spans"
            source.note(kind, number, warn=True)
    if article:
        yield first, article
