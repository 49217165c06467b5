"""Timing several pieces of work against each other."""

import statistics
import sys
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any


def alternate(rounds: int, work: Mapping[str, tuple[float, Callable[[], Any]]]) -> dict[str, float]:
    """The median rate of each (amount, function). They take turns, so drift hits all alike."""
    rates: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, (amount, function) in work.items():
            began = perf_counter()
            function()
            rates[name].append(amount / (perf_counter() - began))
            print(f"{name}: {rates[name][-1]:.1f}", file=sys.stderr)
    return {name: statistics.median(own) for name, own in rates.items()}
