"""The time that `auto` may take, and the time that it has taken."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

from runexp.errors import InputError

_UNITS = {"h": 3600, "m": 60, "s": 1}


def parse_budget(budget: str | float) -> float:
    """In seconds."""
    amount = r"(\d+(?:\.\d+)?) ?(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    if isinstance(budget, str) and re.fullmatch(f"(?:{amount})+", text := budget.strip().lower()):
        budget = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(amount, text))
    if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 < budget < inf:
        raise InputError(f"the budget is {budget!r}. Give a time, such as 90s, 10m or 1h30m.")
    return budget


class Clock:
    """The seconds that count against the budget."""

    def __init__(self) -> None:
        self.zero = monotonic()

    @property
    def spent(self) -> float:
        return monotonic() - self.zero

    @contextmanager
    def stopped(self) -> Iterator[None]:
        began, zero = monotonic(), self.zero
        try:
            yield
        finally:
            self.zero = zero + monotonic() - began

    def progress(self, budget: float) -> str:
        return " of ".join(f"{s // 60}:{s % 60:02}" for s in map(round, (self.spent, budget)))
