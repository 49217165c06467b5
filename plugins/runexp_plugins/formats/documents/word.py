"""Word's .docx files: a line for each paragraph or table row, with any tracked changes accepted."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runexp.api import Example, InputError
from runexp.api.formats import Claim, Source

BINARY = DOCUMENTS = True
EXTENSIONS = (".docx",)

_BODY = "word/document.xml"
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CHARACTERS = {
    **{f"{_W}tab": "\t", f"{_W}ptab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n"},
    f"{_W}noBreakHyphen": "-",
}
# Tab stops, deleted and moved text, phonetic guides, and the second copy of each text box.
_SKIPPED = {
    *(f"{_W}{name}" for name in ("pPr", "del", "moveFrom", "rt")),
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",
}
# The start of an OLE file, which a .doc file and an encrypted .docx file both are.
_OLE = b"\xd0\xcf\x11\xe0"


def claim(source: Source) -> Claim | None:
    with source.open() as file, suppress(zipfile.BadZipFile, NotImplementedError, ValueError):
        if file.read(4) == b"PK\x03\x04" and _BODY in zipfile.ZipFile(file).namelist():
            return Claim.GRAMMAR
    # Reading says what is wrong with it.
    return Claim.DAMAGED if source.path.suffix.lower() in EXTENSIONS else None


def read(source: Source) -> Iterator[Example]:
    """Headers come first, and then the body, the footnotes, the endnotes and the footers."""
    parts = _open(source)
    kinds = ("header", "body", "footnotes", "endnotes", "footer")
    texts = ("\n".join(_lines(part)).strip("\n") for kind in kinds for part in parts.get(kind, ()))
    # A document may have one header for its first page, and the same again for the others.
    text = "\n".join(dict.fromkeys(filter(str.strip, texts)))
    [body] = parts["body"]
    if any(len(comments) for comments in parts.get("comments", ())):
        source.note("its comments were not read")
    extra = {}
    if body.find(f".//{_W}altChunk") is not None:
        extra["problem"] = "it embeds a file, which was not read. Save it again in Word"
    elif "image" in parts and not "".join(_lines(body)).strip():
        extra["problem"] = "it has pictures and no text, as a scan does. Run OCR on it first"
    if extra and not text:
        raise source.error(None, f"{extra['problem']}.")
    if extra:
        source.note(extra["problem"], warn=True)
    yield Example(source.path.name, text, extra=extra, line=1)


def _open(source: Source) -> dict[str, list[Any]]:
    """The XML of the body, and of the parts that it refers to by their kind, such as "header"."""
    import docx
    from docx.oxml.parser import parse_xml

    with source.open() as file:
        if file.read(4) == _OLE:
            raise source.error(
                None, "it has a password, or is an old .doc file. Save it as .docx, without one."
            )
        try:
            source.check_growth(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            document = docx.Document(file)
            parts: dict[str, list[Any]] = {"body": [document.element]}
            for link in document.part.rels.values():
                kind = link.reltype.rpartition("/")[2]
                found = parts.setdefault(kind, [])
                if kind in ("header", "footer", "footnotes", "endnotes", "comments"):
                    found.append(parse_xml(link.target_part.blob))
        except InputError:
            raise
        except Exception as error:  # A damaged part fails with whatever its parser raises.
            raise source.error(
                None,
                f"it is damaged, or is no Word document ({type(error).__name__}). "
                "Open it in Word, and save it again as .docx.",
            ) from error
    return parts


def _lines(element: Any) -> Iterator[str]:
    """python-docx's own `text` leaves out insertions, content controls and text boxes."""
    for child in element:
        if child.tag == f"{_W}p":
            boxes: list[Any] = []
            yield "".join(_pieces(child, boxes))
            yield from (line for box in boxes for line in _lines(box))
        elif child.tag == f"{_W}tr":
            yield "\t".join("\n".join(cell) for cell in map(list, map(_lines, child)) if cell)
        elif child.tag not in _SKIPPED:
            yield from _lines(child)


def _pieces(element: Any, boxes: list[Any]) -> Iterator[str]:
    """A paragraph's text. Its text boxes are added to `boxes`, so that they split no sentence."""
    for child in element:
        if child.tag == f"{_W}t":
            yield child.text or ""
        elif child.tag in _CHARACTERS:
            yield _CHARACTERS[child.tag]
        elif child.tag == f"{_W}txbxContent":
            boxes.append(child)
        elif child.tag not in _SKIPPED:
            yield from _pieces(child, boxes)
