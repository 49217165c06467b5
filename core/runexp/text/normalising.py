"""Text normalisation: masking digits and letters, so that a model sees only their shape."""

import string
from collections.abc import Sequence
from functools import cache
from typing import Literal

Normalisation = Literal["digits", "letters"]

_MASKS = {"digits": (string.digits, "0"), "letters": (string.ascii_letters, "A")}
# The distance from an ASCII character to its full-width form.
_FULL_WIDTH = 0xFEE0


def normalise(text: str, rules: Sequence[Normalisation]) -> str:
    """Replace digits by 0 and Latin letters by A. The length, and so the offsets, stay the same."""
    return text.translate(_table(tuple(rules))) if rules else text


def identity(text: str, rules: Sequence[Normalisation]) -> str:
    """A key for finding duplicate texts. It ignores whitespace, which token files add."""
    return "".join(normalise(text, rules).split())


@cache
def _table(rules: tuple[Normalisation, ...]) -> dict[int, str]:
    return {
        ord(character) + shift: mask
        for characters, mask in map(_MASKS.__getitem__, rules)
        for character in characters
        for shift in (0, _FULL_WIDTH)
    }
