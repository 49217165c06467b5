"""Confidence intervals and paired significance tests for F1, by resampling documents."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runexp.evaluation.scoring import judged
from runexp.records import Example

RESAMPLES = 1000
SHUFFLES = 9999
LEVEL = 0.95

# Shape (documents, 2): F1's numerator, 2 * correct, and its denominator, predicted + gold.
RecordCounts = NDArray[Any]


def record_counts(gold: Sequence[Example], predicted: Sequence[Example]) -> RecordCounts:
    """A row for each document. A record that names no document is one by itself."""
    rows: dict[int | str, list[float]] = defaultdict(lambda: [0, 0])
    for at, (truth, guess) in enumerate(zip(gold, predicted, strict=True)):
        true, guessed = {span.key for span in truth.spans or ()}, judged(truth, guess.spans or ())
        row = rows[at if truth.document is None else truth.document]
        row[0] += 2 * len(true & guessed.keys())
        row[1] += len(true) + sum(guessed.values())
    return np.array(list(rows.values()), dtype=np.float64).reshape(-1, 2)


def _f1(totals: NDArray[Any]) -> NDArray[Any]:
    return np.minimum(totals[..., 0] / np.maximum(totals[..., 1], 1), 1)


def f1_interval(counts: RecordCounts) -> tuple[float, float]:
    """The percentile bootstrap's 95% interval.

    A few documents may all be right by chance, and no resample of them would show that. So one
    document that is all right and one that is all wrong are added, as in Agresti and Coull's
    interval for a proportion.
    """
    size = max(2, counts[:, 1].sum() / max(1, np.count_nonzero(counts[:, 1])))
    padded = np.vstack([counts, [size, size], [0, size]])
    # A multinomial draw over distinct rows is equivalent to resampling them, and much faster.
    rows, frequencies = np.unique(padded, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(padded), frequencies / len(padded), RESAMPLES)
    low, high = np.quantile(_f1(draws @ rows), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    f1 = _f1(counts.sum(0))
    return float(min(low, f1)), float(max(high, f1))


def paired_test(system: RecordCounts, baseline: RecordCounts) -> tuple[float, float]:
    """The gain in F1, and its two-sided p-value by approximate randomisation.

    If two systems are equally good, swapping their answers for any document changes nothing. The
    p-value is the share of random swaps that give a difference at least as large.
    """
    rows, frequencies = np.unique(system - baseline, axis=0, return_counts=True)
    swapped = np.random.default_rng(0).binomial(frequencies, 0.5, (SHUFFLES, len(rows))) @ rows
    gain = _f1(system.sum(0)) - _f1(baseline.sum(0))
    chance = _f1(system.sum(0) - swapped) - _f1(baseline.sum(0) + swapped)
    extreme = np.count_nonzero(abs(chance) >= abs(gain) - 1e-12)
    return float(gain), (1 + int(extreme)) / (1 + SHUFFLES)
