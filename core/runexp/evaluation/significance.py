"""Confidence intervals and paired significance tests for F1, by resampling records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.records import Example

RESAMPLES = 1000
SHUFFLES = 9999
LEVEL = 0.95

# Shape (records, 2): F1's numerator, 2 * correct, and its denominator, predicted + gold.
RecordCounts = NDArray[Any]


def record_counts(gold: Sequence[Example], predicted: Sequence[Example]) -> RecordCounts:
    rows = []
    for pair in zip(gold, predicted, strict=True):
        true, guessed = ({span.key for span in example.spans or ()} for example in pair)
        rows.append((2 * len(true & guessed), len(true) + len(guessed)))
    return np.array(rows, dtype=np.float64).reshape(-1, 2)


def _f1(totals: NDArray[Any]) -> NDArray[Any]:
    return totals[..., 0] / np.maximum(totals[..., 1], 1)


def f1_interval(counts: RecordCounts) -> tuple[float, float]:
    """The percentile bootstrap's 95% interval."""
    # A multinomial draw over distinct rows is equivalent to resampling records, and much faster.
    rows, frequencies = np.unique(counts, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(counts), frequencies / len(counts), RESAMPLES)
    low, high = np.quantile(_f1(draws @ rows), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def paired_test(system: RecordCounts, baseline: RecordCounts) -> tuple[float, float]:
    """The gain in F1, and its two-sided p-value by approximate randomisation.

    If two systems are equally good, swapping their answers for any record changes nothing. The
    p-value is the share of random swaps that give a difference at least as large.
    """
    rows, frequencies = np.unique(system - baseline, axis=0, return_counts=True)
    swapped = np.random.default_rng(0).binomial(frequencies, 0.5, (SHUFFLES, len(rows))) @ rows
    gain = _f1(system.sum(0)) - _f1(baseline.sum(0))
    chance = _f1(system.sum(0) - swapped) - _f1(baseline.sum(0) + swapped)
    extreme = np.count_nonzero(abs(chance) >= abs(gain) - 1e-12)
    return float(gain), (1 + int(extreme)) / (1 + SHUFFLES)
