"""Abbreviations that a text defines, as in `ataxia-telangiectasia (A-T)`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from runexp.records import Example

_BRACKETED = re.compile(r"\s*[(（]\s*([^\s()（）,;]{2,10})\s*[)）,;]")
# Only this much of the text before a bracket is searched for the long form.
LOOK_BACK = 200


def definitions(example: Example) -> Iterator[tuple[str, str]]:
    """Each short form in brackets, with its long form."""
    text, spans = example.text, example.spans or ()
    if "(" not in text and "（" not in text:
        return
    ending_at = {span.end: span for span in reversed(spans)}
    labels = {(span.start, span.end): span.label for span in spans}
    for match in _BRACKETED.finditer(text):
        short, before = match[1], ending_at.get(match.start())
        # Indianapolis (IN) names a city and its state.
        if short.islower() or (before and labels.get(match.span(1), before.label) != before.label):
            continue
        mention = text[before.start : before.end] if before else ""
        if _uses_letters_of(short, mention):
            yield short, mention
        elif long := _long_form(short, text[max(0, match.start() - LOOK_BACK) : match.start()]):
            yield short, long


def expand(mention: str, defined: Mapping[str, str]) -> str:
    """An abbreviation's long form. Any other mention only loses the abbreviations it defines."""
    long = defined.get(mention) or defined.get(mention.removesuffix("s"))
    return long or _BRACKETED.sub(lambda m: "" if m[1] in defined else m[0], mention) or mention


def _letters(text: str) -> list[str]:
    return [character for character in text.lower() if character.isalnum()]


def _uses_letters_of(short: str, long: str) -> bool:
    """The letters may be in any order, as in `myotonic dystrophy (DM)`."""
    letters = _letters(short)
    initials = {word[0] for word in re.findall(r"\w+", long.lower())}
    is_shorter = 0 < len(letters) < len(_letters(long))
    return is_shorter and letters[0] in initials and Counter(letters) <= Counter(_letters(long))


def _long_form(short: str, before: str) -> str | None:
    """The shortest end of `before` that has the letters in order (Schwartz and Hearst, 2003)."""
    letters, words = _letters(short), before.split()
    if not any(map(str.isalpha, letters)):
        return None
    for size in range(1, min(len(letters) + 5, 2 * len(letters)) + 1):
        long = " ".join(words[-size:])
        rest = iter(long.lower())
        if long[:1].lower() == letters[0] and all(letter in rest for letter in letters):
            return long if len(long) > len(short) else None
    return None
