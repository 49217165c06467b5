"""Matching up the records of several files, or saying where they first differ."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from runexp.errors import InputError, count
from runexp.io.tokens import tokens_of
from runexp.records import Example, Span, labels_of

log = logging.getLogger("runexp")

_CONTEXT = 20


class Records(NamedTuple):
    """Examples, and what messages call them: a path or a step's name."""

    name: str
    examples: Sequence[Example]


def place(name: str, example: Example) -> str:
    """`dev.jsonl:8 (record "7")`, or `bert (record "7")` for a record that came from no file."""
    line = f":{example.line}" if example.line else ""
    return f"{name}{line} (record {_quote(example.id)})"


def require_labelled(name: str, examples: Sequence[Example]) -> None:
    for example in examples:
        if example.spans is None:
            raise InputError(
                f"{place(name, example)} is unlabelled, which is not the same as having no "
                'entities. Use a file with labels; a record with no entities has "spans": [].'
            )


def align(
    named: Sequence[tuple[str, Sequence[Example]]], *, by_position: bool = False
) -> list[list[Example]]:
    """Each list in the order of the first, once all are known to hold the same records.

    Records are matched by id. A list whose ids are only positions, as a reader gives them to a
    file with none, is matched by order beside a list with ids of its own, and takes those ids.
    Texts must be equal, unless `by_position` moves spans token for token onto the first's texts.
    """
    first, *others = (Records(*pair) for pair in named)
    aligned = [list(first.examples)]
    reference = first
    for other in others:
        matched = _match(reference, other)
        pair = Records(first.name, aligned[0]), Records(other.name, matched)
        aligned.append(_moved_by_position(*pair) if by_position else _with_equal_texts(*pair))
        # Real ids, once met, bind the later lists too.
        if _only_positions(reference.examples) and not _only_positions(matched):
            reference = Records(other.name, matched)
    return [
        [
            example if example.id == model.id else replace(example, id=model.id)
            for example, model in zip(examples, reference.examples, strict=True)
        ]
        for examples in aligned
    ]


def _match(reference: Records, other: Records) -> list[Example]:
    """`other`'s records in the order of `reference`."""
    wanted = [example.id for example in reference.examples]
    given = [example.id for example in other.examples]
    if given == wanted:
        return list(other.examples)
    unnamed = _without_ids(reference, other)
    by_id = {example.id: example for example in other.examples}
    if len(by_id) == len(given) == len(wanted) and by_id.keys() == set(wanted):
        reordered = [by_id[name] for name in wanted]
        # Real ids can be a shuffle of the positions by chance; the texts tell which is meant.
        texts = _texts(reference.examples)
        if not unnamed or _texts(reordered) == texts or _texts(other.examples) != texts:
            log.info("%s is in another order, so its records are matched by id.", other.name)
            return reordered
    if unnamed and len(given) == len(wanted):
        log.info("%s has no ids of its own, so its records are matched by order.", unnamed.name)
        return list(other.examples)
    raise InputError(_first_difference(reference, other, compare_ids=not unnamed))


def _only_positions(examples: Sequence[Example]) -> bool:
    return _count_positions(examples) == len(examples)


def _count_positions(examples: Sequence[Example]) -> int:
    return sum(example.id == str(index) for index, example in enumerate(examples))


def _without_ids(one: Records, another: Records) -> Records | None:
    """The list that has only positions for ids, if the other has ids of its own.

    A list that is numbered by position but for a few records has wrong ids, not its own.
    """
    for plain, named in ((one, another), (another, one)):
        own_ids = 2 * _count_positions(named.examples) < len(named.examples)
        if own_ids and _only_positions(plain.examples):
            return plain
    return None


def _texts(examples: Sequence[Example]) -> list[str]:
    return [example.text for example in examples]


def _first_difference(reference: Records, other: Records, *, compare_ids: bool) -> str:
    sizes = ""
    if len(other.examples) != len(reference.examples):
        sizes = (
            f"{other.name} has {count(len(other.examples), 'record')}, "
            f"but {reference.name} has {len(reference.examples):,}. "
        )
    for wanted, given in zip_longest(reference.examples, other.examples):
        if given is None:
            cause = f"The first that it lacks is {place(reference.name, wanted)}."
        elif wanted is None:
            cause = f"The first extra one is {place(other.name, given)}."
        elif compare_ids and given.id != wanted.id:
            cause = (
                f"{place(other.name, given)} has another id than the record in its place, "
                f"{place(reference.name, wanted)}."
            )
        elif sizes and given.text != wanted.text:
            cause = _text_difference(reference.name, wanted, other.name, given)
        else:
            continue
        return f"{sizes}{cause} Use files that were made from the same records."
    raise AssertionError("the lists do not differ")


def _with_equal_texts(reference: Records, other: Records) -> list[Example]:
    pairs = list(zip(reference.examples, other.examples, strict=True))
    differing = [(wanted, given) for wanted, given in pairs if wanted.text != given.text]
    if not differing:
        return list(other.examples)
    wanted, given = differing[0]
    advice = "Use files that were made from the same texts."
    if all(len(tokens_of(a)) == len(tokens_of(b)) for a, b in differing):
        advice = (
            "Every record has the right number of tokens: "
            "if they were only respelled, pass --align-by-position."
        )
    raise InputError(
        f"{_text_difference(reference.name, wanted, other.name, given)} "
        f"The texts differ in {len(differing):,} of {count(len(pairs), 'record')}. {advice}"
    )


def _text_difference(wanted_name: str, wanted: Example, given_name: str, given: Example) -> str:
    at = next(i for i, (a, b) in enumerate(zip_longest(wanted.text, given.text)) if a != b)
    return (
        f"{place(given_name, given)} has the text {_excerpt(given.text, at)} "
        f"where {place(wanted_name, wanted)} has {_excerpt(wanted.text, at)}."
    )


def _excerpt(text: str, at: int) -> str:
    start, end = max(at - _CONTEXT, 0), at + _CONTEXT
    return _quote("..." * (start > 0) + text[start:end] + "..." * (end < len(text)))


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _moved_by_position(reference: Records, other: Records) -> list[Example]:
    moved = []
    respelled = 0
    for wanted, given in zip(reference.examples, other.examples, strict=True):
        if wanted.text == given.text:
            moved.append(given)
            continue
        targets, sources = tokens_of(wanted), tokens_of(given)
        if len(sources) != len(targets):
            raise InputError(
                f"{place(other.name, given)} has {count(len(sources), 'token')}, "
                f"but {place(reference.name, wanted)} has {len(targets):,}. "
                "Aligning by position needs the same number of tokens in each record."
            )
        respelled += sum(
            given.text[slice(*source)] != wanted.text[slice(*target)]
            for source, target in zip(sources, targets, strict=True)
        )
        moved.append(_move(other.name, given, wanted))
    if respelled:
        log.warning(
            "%s spells %s otherwise than %s; they are matched by position.",
            other.name,
            count(respelled, "token"),
            reference.name,
        )
    return moved


def _move(name: str, given: Example, onto: Example) -> Example:
    pairs = list(zip(tokens_of(given), tokens_of(onto), strict=True))
    starts = {source[0]: target[0] for source, target in pairs}
    ends = {source[1]: target[1] for source, target in pairs}

    def move(span: Span) -> Span:
        if span.start not in starts or span.end not in ends:
            raise InputError(
                f"{place(name, given)} has the span {span.start}-{span.end} ({span.label}), "
                "which starts or ends inside a token, so it cannot be aligned by position. "
                "Make the texts equal instead."
            )
        return replace(span, start=starts[span.start], end=ends[span.end])

    return replace(
        given,
        text=onto.text,
        tokens=onto.tokens,
        spans=None if given.spans is None else tuple(s.with_subjects(move) for s in given.spans),
        candidates=tuple(span.with_subjects(move) for span in given.candidates),
    )


def warn_of_foreign_labels(named: Sequence[tuple[str, Sequence[Example]]]) -> None:
    """Catch `PER` beside `person`, where no declaration could."""
    used = [set(labels_of(examples)) for _, examples in named]
    for index, ((name, _), labels) in enumerate(zip(named, used, strict=True)):
        others: set[str] = set().union(*used[:index], *used[index + 1 :])
        if labels and others and labels.isdisjoint(others):
            log.warning(
                "%s uses the labels %s, and none of the others' (%s). Check their spelling.",
                *(name, ", ".join(sorted(labels)), ", ".join(sorted(others))),
            )
            return
