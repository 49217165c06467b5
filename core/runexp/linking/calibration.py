"""Fitting the ranking's weights to linked examples, so that scores are probabilities."""

from collections.abc import Iterator, Sequence

import numpy as np

from runexp.linking.catalogue import Names
from runexp.linking.examples import LinkedText
from runexp.linking.ranking import WEIGHTS, Features, Ranker
from runexp.linking.resolver import Resolver
from runexp.linking.table import LinkTable

FOLDS = 5
# Fitting sees about this many distinct mentions, which bounds its time.
MAX_MENTIONS = 3000
# The pull towards the default weights, which matters when examples are few.
RIDGE = 1.0


def make_ranker(table: LinkTable, names: Names, texts: Sequence[LinkedText]) -> Ranker:
    """A document counts once for a mention, however often it repeats it."""
    linked = (
        (text.document, lookup, entry)
        for text in texts
        for lookup, entry in zip(text.lookups, text.entries, strict=True)
        if entry is not None
    )
    return Ranker(table, names, (example[1:] for example in dict.fromkeys(linked)))


def fit_weights(table: LinkTable, names: Names, texts: Sequence[LinkedText]) -> Features:
    """Maximise the likelihood of each example's link, given the examples of the other folds."""
    from scipy.optimize import minimize

    cases = [case for fold in range(FOLDS) for case in _held_out(table, names, texts, fold)]
    if not cases:
        return WEIGHTS
    # Each case's rows are "no link", whose features are all 0, and then its candidates.
    features = np.array([row for rows, _ in cases for row in rows], float)
    is_right = np.array([flag for _, flags in cases for flag in flags])
    sizes = [len(rows) for rows, _ in cases]
    starts, default = np.cumsum([0, *sizes[:-1]]), np.array(WEIGHTS)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, offset = features @ weights, weights - default
        right = np.where(is_right, logits, -np.inf)
        total, total_right = (np.logaddexp.reduceat(part, starts) for part in (logits, right))
        errors = np.exp(logits - total.repeat(sizes)) - np.exp(right - total_right.repeat(sizes))
        value = (total - total_right).sum() + RIDGE * offset @ offset / 2
        return value, errors @ features + RIDGE * offset

    return Features(*minimize(loss, default, jac=True, method="L-BFGS-B").x.round(4).tolist())


def _held_out(
    table: LinkTable, names: Names, texts: Sequence[LinkedText], fold: int
) -> Iterator[tuple[list[Sequence[float]], list[bool]]]:
    """For each linked mention of the fold, the features of its choices and which are right."""
    held, size = [], 0
    for text in texts:
        if text.document % FOLDS == fold and size < MAX_MENTIONS / FOLDS:
            held.append(text)
            size += len(set(text.lookups))
    ranker = make_ranker(table, names, [text for text in texts if text.document % FOLDS != fold])
    resolver = Resolver(table, ranker, WEIGHTS, 0.5)
    ranked = resolver.rank(lookup for text in held for lookup in text.lookups)
    for text in held:
        rankings = [ranked[lookup] for lookup in text.lookups]
        _, from_text, from_parts = resolver.support(text.lookups, rankings)
        distinct = {pair: at for at, pair in enumerate(zip(rankings, text.entries, strict=True))}
        for (ranking, entry), at in distinct.items():
            if entry is None or ranking.is_mislabelled or not ranking.features:
                continue
            rows = [
                values._replace(context=from_text[at].get(e, 0), parts=from_parts[at].get(e, 0))
                for e, values in ranking.features.items()
            ]
            is_found = entry >= 0 and entry in ranking.features
            right = [e == entry if is_found else e < 0 for e in ranking.features]
            yield [[0.0] * len(WEIGHTS), *rows], [not is_found, *right]
