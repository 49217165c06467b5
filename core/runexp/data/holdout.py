"""Seeded random selection: holding out a dev or test split, and sampling."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runexp.errors import InputError, count
from runexp.logs import log
from runexp.records import Example, has_classes
from runexp.text.normalising import Normalisation, identity

# `spare` keeps about this many runs of neighbouring records.
KEPT_BLOCKS = 10


def hold_out(
    examples: Sequence[Example],
    share: float,
    seed: int,
    rules: Sequence[Normalisation] = (),
    split: str = "dev",
) -> tuple[list[Example], list[Example]]:
    """Return train and the held-out split, in the given order. Related records stay together."""
    groups = related(examples, rules)
    if len(groups) < 2:
        key = f"data.hold_out{'_test' * (split == 'test')}"
        raise InputError(
            f"{key}: the train split is one document or one repeated text, so no part of it can "
            f"be held out. Give data.{split} a file, or set {key} = 0 to go without."
        )

    groups.sort(key=lambda group: _hash_key(min(examples[index].text for index in group), seed))
    held: set[int] = set()
    strata, passed = _strata(examples, groups), 0
    for stratum in strata:
        size = sum(map(len, stratum))
        passed += size
        # Rounding the running total keeps small classes from all rounding down to nothing.
        wanted = min(round(share * passed), len(held) + min(math.ceil(share * size), size - 1))
        for group in stratum:
            if len(held) + len(group) <= wanted:
                held.update(group)
    if not held:
        smallest = min(strata[-1], key=len)
        held.update(smallest)
    log.info(
        "There is no %s split, so %s of the %s in train were held out as %s (seed %d)%s. "
        "Identical texts, and the sentences of one document, stay on one side.",
        *(split, f"{len(held):,}", count(len(examples), "record"), split, seed),
        ", the same share of each class" if len(strata) > 1 else "",
    )
    train = [example for index, example in enumerate(examples) if index not in held]
    return train, [examples[index] for index in sorted(held)]


def hold_out_texts(
    texts: Sequence[Example], size: int, seed: int
) -> tuple[list[Example], list[Example]]:
    """The rest of the texts, and a sample of `size` distinct ones that the rest does not repeat."""
    distinct = {key: e for e in reversed(texts) if (key := identity(e.text, ()))}
    held = sample([*reversed(distinct.values())], size, seed)
    taken = {identity(example.text, ()) for example in held}
    if not (rest := [example for example in texts if identity(example.text, ()) not in taken]):
        raise InputError(f"data.hold_out_texts is {size:,}, which leaves no other text. Lower it.")
    return rest, held


def _strata(examples: Sequence[Example], groups: Sequence[list[int]]) -> list[list[list[int]]]:
    """Stratify the groups by their rarest class, rarest first. Span data is one stratum."""
    if not has_classes(examples):
        return [list(groups)]
    sizes = Counter(span.label for example in examples for span in example.spans or ())
    strata = defaultdict(list)
    for group in groups:
        classes = (
            (sizes[s.label], s.label) for index in group for s in examples[index].spans or ()
        )
        strata[min(classes, default=(len(examples), ""))].append(group)
    return [strata[rarest] for rarest in sorted(strata)]


def sample(examples: Sequence[Example], size: int, seed: int) -> list[Example]:
    """A seeded sample of at most `size` examples, in the given order."""
    order = sorted(range(len(examples)), key=lambda index: _hash_key(examples[index].text, seed))
    return [examples[index] for index in sorted(order[:size])]


def spare(dev: Sequence[Example], size: int, seed: int) -> tuple[list[Example], list[Example]]:
    """`size` records to keep, and the others that share no text or document with those.

    Neighbours stay together, since they often come from one document that the file does not mark.
    """
    block = max(1, size // KEPT_BLOCKS)
    order = sorted(range(len(dev)), key=lambda at: _hash_key(str(at // block), seed))
    kept = set(order[:size])
    others = sorted(at for group in related(dev) if kept.isdisjoint(group) for at in group)
    spared = [replace(dev[at], id=f"dev:{dev[at].id}") for at in others]
    return [dev[at] for at in sorted(kept)], spared


def _hash_key(text: str, seed: int) -> bytes:
    """A random sort key from the text, so that the file's order does not affect the sample."""
    return hashlib.sha256(f"{seed}:{text}".encode()).digest()


def related(examples: Sequence[Example], rules: Sequence[Normalisation] = ()) -> list[list[int]]:
    """Group the indices of examples that share a document or a normalised text (union-find)."""
    parents = list(range(len(examples)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    texts: dict[str, int] = {}
    documents: dict[str, int] = {}
    for index, example in enumerate(examples):
        parents[root(index)] = root(texts.setdefault(identity(example.text, rules), index))
        if example.document is not None:
            parents[root(index)] = root(documents.setdefault(example.document, index))
    groups = defaultdict(list)
    for index in range(len(examples)):
        groups[root(index)].append(index)
    return list(groups.values())
