"""Applying Excel's number formats to integers that are codes, such as postcodes."""

import operator
import re

# Quoted text, an escaped character, padding, a colour or a condition, or any one character.
_TOKEN = re.compile(r'"[^"]*"|[\\_].|\[[^\]]*\]|.', re.DOTALL)
_CONDITION = re.compile(r"\[([<>]=?|=)(\d{1,20})\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}
# Decimals, thousands, percentages, fractions, exponents and fills belong to amounts, not codes.
_OF_AMOUNTS = frozenset(".,%?/Ee*@$€£¥")
_DIGITS = ("0", "#")


def as_shown(number: int, number_format: str) -> str:
    """21341234 under `00000\\-0000` is 02134-1234. An amount gives its plain digits."""
    tokens = _section(number, number_format)
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if number < 0 or not places or _OF_AMOUNTS.intersection(tokens):
        return str(number)
    digits = list(str(number))
    shown = [_literal(token) for token in tokens]
    for at in reversed(places):
        shown[at] = digits.pop() if digits else tokens[at].strip("#")
    shown[places[0]] = "".join(digits) + shown[places[0]]
    return "".join(shown).strip()


def _section(number: int, number_format: str) -> list[str]:
    """The tokens of the first section whose condition holds, or that has none."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    for tokens in sections:
        conditions = filter(None, map(_CONDITION.fullmatch, tokens))
        if all(_COMPARE[match[1]](number, int(match[2])) for match in conditions):
            return tokens
    return []


def _literal(token: str) -> str:
    return "" if token[0] in "_[" else token[1:] if token[0] == "\\" else token.strip('"')
