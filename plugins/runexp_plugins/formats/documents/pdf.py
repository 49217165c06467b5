"""A PDF's text layer, with wrapped lines joined again. A scanned page is reported."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, pairwise
from typing import Any

from runexp.api import Example
from runexp.api.formats import Claim, Source, is_unspaced

BINARY = DOCUMENTS = True
EXTENSIONS = (".pdf",)

# A page that a picture mostly covers is a scan if it has less text than this, such as a stamp.
STAMP_CHARACTERS = 200
# A page with no text is a scan too if it has more shapes than a frame has.
FRAME_SHAPES = 20

# PDFium joins a line that ends in a hyphen to the next, and gives the hyphen as this.
_HYPHEN = "\x02"
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_WORD = re.compile(r"[^\s\x02]+")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


def claim(source: Source) -> Claim | None:
    with source.open() as file:
        if file.read(5) == b"%PDF-":
            return Claim.GRAMMAR
    return Claim.DAMAGED if source.path.suffix.lower() in EXTENSIONS else None


def read(source: Source) -> Iterator[Example]:
    import pypdfium2

    try:
        with source.open() as file, closing(pypdfium2.PdfDocument(file)) as pdf:
            pages = [_read_page(pdf, index) for index in range(len(pdf))]
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise source.error(None, "it has a password. Save a copy without one.") from error
        cause = str(error).rstrip(".")
        raise source.error(None, f"it is damaged, or no PDF ({cause}). Fetch it again.") from error
    texts = [f"{text}\n" if text else "" for text, _ in pages]
    if not any(texts):
        raise source.error(None, "it has no text layer, as a scan has none. Run OCR on it first.")
    extra: dict[str, Any] = {"pages": [0, *accumulate(map(len, texts[:-1]))]}
    if scans := [str(number) for number, (_, is_scan) in enumerate(pages, 1) if is_scan]:
        numbers = f"page{'s' * (len(scans) > 1)} {', '.join(scans)}"
        extra["problem"] = f"it has no text layer on {numbers}, as in a scan. Run OCR on it first"
        source.note(extra["problem"], warn=True)
    yield Example(source.path.name, "".join(texts)[:-1], extra=extra, line=1)


def _read_page(pdf: Any, index: int) -> tuple[str, bool]:
    """The page's text, and whether it shows text that could not be read."""
    from pypdfium2 import raw

    with closing(pdf[index]) as page:
        # This makes the values of a filled form part of the page, from when it is next loaded.
        if raw.FPDFPage_GetAnnotCount(page):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(pdf[index]) as page, closing(page.get_textpage()) as layer:
        # Read one by one, so that each character's index gives its box.
        indices = range(layer.count_chars())
        codes = (raw.FPDFText_GetUnicode(layer.raw, at) for at in indices)
        characters = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
        sample = indices[::10]
        if 2 * sum(raw.FPDFText_HasUnicodeMapError(layer.raw, at) for at in sample) > len(sample):
            # Its fonts do not say which letters they draw.
            return "", True
        text = _tidied("".join(_unwrapped(characters, layer, page.get_width())))
        return text, len(text) < STAMP_CHARACTERS and _is_scan(page, bool(text))


def _is_scan(page: Any, has_text: bool) -> bool:
    from pypdfium2 import raw

    objects = list(page.get_objects())
    pictures = [item for item in objects if item.type == raw.FPDF_PAGEOBJ_IMAGE]
    if not has_text:
        return bool(pictures) or len(objects) > FRAME_SHAPES
    # OCR puts invisible text over the picture.
    if raw.FPDF_TEXTRENDERMODE_INVISIBLE in map(raw.FPDFTextObj_GetTextRenderMode, objects):
        return False
    boxes = (picture.get_bounds() for picture in pictures)
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(2 * covered > page.get_width() * page.get_height())


def _unwrapped(characters: str, layer: Any, page_width: float) -> Iterator[str]:
    """Join two lines if they are close, and the second's first word had no room on the first."""

    def box(index: int) -> tuple[float, float, float, float]:
        left, bottom, right, top = layer.get_charbox(index, loose=True)
        return left, bottom, right, top

    if not (lines := list(_LINE.finditer(characters))):
        return
    margin = min(box(line.start())[0] for line in lines)
    edge = max(page_width - margin, *(box(line.end() - 1)[2] for line in lines))
    for line, following in pairwise(lines):
        word = _WORD.match(characters, following.start()) or following
        is_cjk = is_unspaced([line[0][-1]]) and is_unspaced([word[0][0]])
        _, bottom, right, top = box(line.end() - 1)
        left, _, _, next_top = box(word.start())
        height, needed = top - bottom, box(word.start() if is_cjk else word.end() - 1)[2] - left
        is_wrapped = right + height / 2 + needed > edge and abs(bottom - next_top) < height
        yield line[0] + ("\n" if not is_wrapped else "" if is_cjk else " ")
    yield lines[-1][0]


def _tidied(text: str) -> str:
    """Expand ligatures and mend hyphenation. Outside lower-case words, a hyphen is meant."""
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)

    def hyphen(match: re.Match[str]) -> str:
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        return "" if before.isalpha() and after.islower() else "-"

    return re.sub(_HYPHEN, hyphen, text).replace("\xad", "")
