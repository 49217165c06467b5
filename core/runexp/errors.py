"""The two ways in which runexp fails, and the wording that their messages share."""

import difflib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """A file, key or flag is wrong. The message says where, why and what to do. Exit status 2."""


class RunError(RuntimeError):
    """The input was sound, but the work could not be done. Exit status 1."""

    # From `runexp.run`: the results table, in which the steps that did not finish are marked.
    table: Any = None


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest of `choices`, or else lists them."""
    known = sorted(choices)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def count(number: int, noun: str) -> str:
    """`1 record`, `2,000 records`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
