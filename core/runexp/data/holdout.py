"""Drawing records by lot: a dev split from the train split, or a sample."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence

from runexp.data.normalising import Normalisation, identity
from runexp.data.records import Example
from runexp.errors import InputError, count

log = logging.getLogger("runexp")


def hold_out(
    examples: Sequence[Example], share: float, seed: int, rules: Sequence[Normalisation] = ()
) -> tuple[list[Example], list[Example]]:
    """Train and dev, each in the given order. No group of related records is parted."""
    groups = related(examples, rules)
    if len(groups) < 2:
        raise InputError(
            "data.hold_out: the train split is one document or one repeated text, so no part of "
            "it can be held out. Give data.dev a file."
        )

    groups.sort(key=lambda group: _lot(min(examples[index].text for index in group), seed))
    wanted = min(round(share * len(examples)), len(examples) - 1)
    held: set[int] = set()
    for group in groups:
        if len(held) + len(group) <= wanted:
            held.update(group)
    if not held:
        smallest = min(groups, key=len)
        held.update(smallest)
    log.info(
        "There is no dev split, so %s of the %s in train were held out as dev (seed %d). "
        "Identical texts, and the sentences of one document, stay on one side.",
        f"{len(held):,}",
        count(len(examples), "record"),
        seed,
    )
    train = [example for index, example in enumerate(examples) if index not in held]
    return train, [examples[index] for index in sorted(held)]


def sample(examples: Sequence[Example], size: int, seed: int) -> list[Example]:
    """At most `size` of them, in the given order."""
    order = sorted(range(len(examples)), key=lambda index: _lot(examples[index].text, seed))
    return [examples[index] for index in sorted(order[:size])]


def _lot(text: str, seed: int) -> bytes:
    """By content, so that the order of a file does not decide what is drawn."""
    return hashlib.sha256(f"{seed}:{text}".encode()).digest()


def related(examples: Sequence[Example], rules: Sequence[Normalisation] = ()) -> list[list[int]]:
    """Groups of positions, linked by a shared document or by texts that a model sees as one."""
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
