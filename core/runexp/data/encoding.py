"""Telling a file's encoding from its bytes."""

import codecs
import re
from collections import Counter
from functools import cache
from pathlib import Path

from runexp.data.options import setting
from runexp.errors import InputError

SAMPLE_BYTES = 1 << 17
# The share of its characters that must be ordinary for a decoding to count as text.
PLAUSIBLE = 0.6

# UTF-32 comes first, since its mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    "\ufeff".encode("gb18030"): "gb18030",
}
_LEGACY = ("windows-1252", "gb18030", "big5")
_CONTROL = re.compile(rb"[\x00\x03-\x08\x0e-\x19]")
_HIGH = re.compile(rb"[\x80-\xff]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_PUNCTUATION = "\xa0–—‘’‚“”„«»…•·°€£©®™§¿¡ºª²³½¼¾±µ´×"
_LOWER, _UPPER = f"[ß-öø-ÿœšž{_PUNCTUATION}]", f"[À-ÖØ-ßŒŠŽ{_PUNCTUATION}]"
# In Western text, what is not ASCII stands alone, or in a short run of one case beside a word.
_WESTERN = re.compile(
    rf"(?<![^\x00-\x7f])(?:{_LOWER}|{_UPPER}|[{_PUNCTUATION}]{{2,3}}"
    rf"|(?<=[A-Za-z])(?:{_LOWER}{{2,3}}|{_UPPER}{{2}})"
    rf"|(?:{_LOWER}|{_UPPER}){_LOWER}{{1,2}}(?=[a-z]))(?![^\x00-\x7f])"
)


def codec_of(encoding: str) -> str:
    """Files that are called Big5 are nearly always in Microsoft's superset of it."""
    return "cp950" if encoding.lower() == "big5" else encoding


def detect_encodings(path: Path) -> list[str]:
    """The likeliest encoding, then any that give text as plausible.

    A few bytes that do not decode leave the choice as it is, so that their line can be cited.
    """
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        for mark, encoding in _MARKS.items():
            if sample.startswith(mark):
                return [encoding]
        if b"\0" in sample:
            wide = max(("utf-16-le", "utf-16-be"), key=lambda name: _wide_score(sample, name))
            if _wide_score(sample, wide) >= PLAUSIBLE:
                return [wide]
        if len(_CONTROL.findall(sample)) > max(4, len(sample) / 20):
            raise InputError(
                "this is not a text file. Unpack an archive, and save a workbook as CSV."
            )
        while sample and sample.isascii():
            sample = file.read(SAMPLE_BYTES)
        if not (first := _HIGH.search(sample)):
            return ["utf-8"]
        sample = sample[max(first.start() - 1, 0) :] + file.read(first.start() + 4)
    seen = Counter(_NON_ASCII.findall(_decode(sample, "utf-8")))
    damaged = seen["\ufffd"] - sample.count("\ufffd".encode())
    # Other encodings form valid UTF-8 only by chance, for a minority of their characters.
    if damaged == 0 or 2 * damaged < seen.total() or _is_mostly_utf8_lines(sample):
        return ["utf-8"]
    encodings = _legacy_encodings(sample)
    # Windows-1252 decodes anything, and would garble the UTF-8 part of a file joined from both.
    is_mixed = encodings[0] == "windows-1252" and re.search(rb"\xc3[\xa0-\xbf]|\xe2\x80", sample)
    return ["utf-8"] if is_mixed else encodings


def _is_mostly_utf8_lines(sample: bytes) -> bool:
    """Whether whole lines are UTF-8 too often for chance, as when files were joined."""
    lines = [line for line in sample.splitlines() if not line.isascii()]
    sound = [line for line in lines if "\ufffd" not in line.decode(errors="replace")]
    return len(sound) >= 2 and 2 * len(sound) > len(lines)


def _legacy_encodings(sample: bytes) -> list[str]:
    from charset_normalizer import from_bytes

    # charset-normalizer's statistics need more text than a small file has, so it only breaks ties.
    scores = {name: _score(_decode(sample, name), name) for name in _LEGACY}
    best = max(scores.values())
    whole_lines = sample.rpartition(b"\n")[0] or sample
    if best < PLAUSIBLE:
        guess = from_bytes(whole_lines).best()
        raise InputError(
            "the bytes give no plausible text as UTF-8, UTF-16, GB18030, Big5 or Windows-1252"
            f"{f', but may be {guess.encoding}' if guess else ''}. If this is a text file, save "
            f"it as UTF-8, or set {setting('encoding')}."
        )
    tied = [name for name in _LEGACY if scores[name] == best]
    # An accent and the next letter often spell a Chinese character. The reverse is rare.
    if len(tied) > 1 and tied[0] != "windows-1252":
        isolated = [codecs.lookup(codec_of(name)).name for name in tied]
        chaos = {
            alias: match.chaos
            for match in from_bytes(whole_lines, cp_isolation=isolated)
            for alias in match.could_be_from_charset
        }
        tied.sort(key=lambda name: chaos.get(codecs.lookup(codec_of(name)).name, 1.0))
    return tied


def _decode(sample: bytes, encoding: str) -> str:
    """A full sample may end within a character, which is then left out."""
    decoder = codecs.getincrementaldecoder(codec_of(encoding))(errors="replace")
    return decoder.decode(sample, final=len(sample) < SAMPLE_BYTES and sample.endswith(b"\n"))


def _score(text: str, encoding: str) -> float:
    """The share of the characters beyond ASCII that are ordinary in the encoding's languages."""
    rare = _NON_ASCII.findall(text)
    if encoding == "windows-1252":
        return sum(map(len, _WESTERN.findall(text))) / max(len(rare), 1)
    return sum(map(_commonness, rare)) / max(len(rare), 1)


def _wide_score(sample: bytes, encoding: str) -> float:
    text = _decode(sample[:4096], encoding)
    ordinary = (c < "\u0530" and (c.isprintable() or c in "\x01\t\r\n") for c in text)
    return (sum(ordinary) + sum(_commonness(c) for c in text if c >= "\u0530")) / max(len(text), 1)


@cache
def _commonness(character: str) -> float:
    """GB 2312 and Big5 each list their punctuation and everyday characters apart from the rest."""
    simplified, traditional = (character.encode(name, "ignore") for name in ("gb2312", "cp950"))
    if b"\xb0" <= simplified < b"\xd8" or b"\xa4\x40" <= traditional <= b"\xc6\x7e":
        return 1.0
    if simplified[:1] in (b"\xa1", b"\xa3"):
        return 0.9
    return 0.4 if simplified else 0.0
