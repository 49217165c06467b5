"""Rewriting the SGML of MUC, IEER and corpora like them as well-formed XML."""

import re
from collections.abc import Iterator
from html import escape, unescape

from runexp.api.formats import Source

# Elements that may have no end tag.
_BREAKS = frozenset({"p", "s", "br", "hr", "turn"})
_PART = re.compile(
    r"<\?xml[^<>]*>|(?P<verbatim><!--.*?-->|<!\[CDATA\[.*?\]\]>)"
    r"|<(?P<edge>/|[be]_(?=\w+mex))?(?P<name>[^\W\d][\w.:-]*+)(?P<attributes>[^<>]*)>"
    r"|(?P<character>&#?\w+;|&|<(?![\w!/]))"
)
_ATTRIBUTE = re.compile(r"""([\w:.-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")


def as_xml(source: Source) -> Iterator[tuple[int, str]]:
    """The numbered lines, inside one root element."""
    ends = (re.findall(r"</(\w+)>", line.lower()) for _, line in source.lines())
    unclosed = _BREAKS.difference(name for names in ends for name in names)

    def rewrite(part: re.Match[str]) -> str:
        if part["character"]:
            # A bare ampersand, and an entity that HTML does not know, stay as they are written.
            return escape(unescape(part[0].replace("&AMP;", "&")), quote=False)
        if not part["name"] or part["name"].lower() in unclosed:
            return part["verbatim"] or ""
        # IEER has <b_enamex type="PERSON"> and <e_enamex>.
        if part["edge"] in ("/", "e_"):
            return f"</{part['name']}>"
        pairs = _ATTRIBUTE.findall(part["attributes"])
        quoted = "".join(f' {key}="{escape(unescape("".join(value)))}"' for key, *value in pairs)
        return f"<{part['name']}{quoted}{'/' * part['attributes'].endswith('/')}>"

    yield 1, "<sgml>"
    for number, line in source.lines(keep_ends=True):
        yield number, _PART.sub(rewrite, line)
    yield 1, "</sgml>"
