"""Aligning the records of several files, or reporting where they first differ."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from runexp.errors import InputError, count
from runexp.io.tokens import tokens_of
from runexp.logs import log
from runexp.records import Example, Span, labels_of

_CONTEXT = 20


class Records(NamedTuple):
    """Examples, with the name used in messages: a path or a step's name."""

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
    """Check that the lists hold the same records, and return each in the order of the first.

    Records are matched by id. If one list has only default ids ("0", "1", ...) and another has
    real ids, they are matched by order and both get the real ids. Texts must be equal, unless
    `by_position` is set, which maps spans by token index onto the first list's texts.
    """
    first, *others = (Records(*pair) for pair in named)
    aligned = [list(first.examples)]
    reference = first
    for other in others:
        matched = _match(reference, other)
        pair = Records(first.name, aligned[0]), Records(other.name, matched)
        aligned.append(_moved_by_position(*pair) if by_position else _with_equal_texts(*pair))
        # Once a list has real ids, later lists are matched against those.
        if _has_default_ids(reference.examples) and not _has_default_ids(matched):
            reference = Records(other.name, matched)
    return [
        [
            example if example.id == match.id else replace(example, id=match.id)
            for example, match in zip(examples, reference.examples, strict=True)
        ]
        for examples in aligned
    ]


def _match(reference: Records, other: Records) -> list[Example]:
    """`other`'s records in the order of `reference`."""
    expected = [example.id for example in reference.examples]
    actual = [example.id for example in other.examples]
    if actual == expected:
        return list(other.examples)
    unnamed = _without_ids(reference, other)
    by_id = {example.id: example for example in other.examples}
    if len(by_id) == len(actual) == len(expected) and by_id.keys() == set(expected):
        reordered = [by_id[name] for name in expected]
        # Real ids may happen to be a permutation of the default ids, so compare the texts.
        texts = _texts(reference.examples)
        if not unnamed or _texts(reordered) == texts or _texts(other.examples) != texts:
            log.info("%s is in another order, so its records are matched by id.", other.name)
            return reordered
    if unnamed and len(actual) == len(expected):
        log.info("%s has no ids of its own, so its records are matched by order.", unnamed.name)
        return list(other.examples)
    raise InputError(_first_difference(reference, other, compare_ids=not unnamed))


def _has_default_ids(examples: Sequence[Example]) -> bool:
    return _count_default_ids(examples) == len(examples)


def _count_default_ids(examples: Sequence[Example]) -> int:
    return sum(example.id == str(index) for index, example in enumerate(examples))


def _without_ids(one: Records, another: Records) -> Records | None:
    """The list with default ids, if the other has real ids.

    If most of a list's ids are the default ones, the rest count as errors and not as real ids.
    """
    for plain, named in ((one, another), (another, one)):
        has_real_ids = 2 * _count_default_ids(named.examples) < len(named.examples)
        if has_real_ids and _has_default_ids(plain.examples):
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
    for expected, actual in zip_longest(reference.examples, other.examples):
        if actual is None:
            cause = f"The first that it lacks is {place(reference.name, expected)}."
        elif expected is None:
            cause = f"The first extra one is {place(other.name, actual)}."
        elif compare_ids and actual.id != expected.id:
            cause = (
                f"{place(other.name, actual)} has another id than the record in its place, "
                f"{place(reference.name, expected)}."
            )
        elif sizes and actual.text != expected.text:
            cause = _text_difference(reference.name, expected, other.name, actual)
        else:
            continue
        return f"{sizes}{cause} Use files that were made from the same records."
    raise AssertionError("the lists do not differ")


def _with_equal_texts(reference: Records, other: Records) -> list[Example]:
    pairs = list(zip(reference.examples, other.examples, strict=True))
    differing = [(expected, actual) for expected, actual in pairs if expected.text != actual.text]
    if not differing:
        return list(other.examples)
    expected, actual = differing[0]
    advice = "Use files that were made from the same texts."
    if all(len(tokens_of(a)) == len(tokens_of(b)) for a, b in differing):
        advice = (
            "Every record has the right number of tokens: "
            "if they were only respelled, pass --align-by-position."
        )
    raise InputError(
        f"{_text_difference(reference.name, expected, other.name, actual)} "
        f"The texts differ in {len(differing):,} of {count(len(pairs), 'record')}. {advice}"
    )


def _text_difference(
    expected_name: str, expected: Example, actual_name: str, actual: Example
) -> str:
    at = next(i for i, (a, b) in enumerate(zip_longest(expected.text, actual.text)) if a != b)
    return (
        f"{place(actual_name, actual)} has the text {_excerpt(actual.text, at)} "
        f"where {place(expected_name, expected)} has {_excerpt(expected.text, at)}."
    )


def _excerpt(text: str, at: int) -> str:
    start, end = max(at - _CONTEXT, 0), at + _CONTEXT
    return _quote("..." * (start > 0) + text[start:end] + "..." * (end < len(text)))


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _moved_by_position(reference: Records, other: Records) -> list[Example]:
    moved = []
    respelled = 0
    for expected, actual in zip(reference.examples, other.examples, strict=True):
        if expected.text == actual.text:
            moved.append(actual)
            continue
        targets, sources = tokens_of(expected), tokens_of(actual)
        if len(sources) != len(targets):
            raise InputError(
                f"{place(other.name, actual)} has {count(len(sources), 'token')}, "
                f"but {place(reference.name, expected)} has {len(targets):,}. "
                "Aligning by position needs the same number of tokens in each record."
            )
        respelled += sum(
            actual.text[slice(*source)] != expected.text[slice(*target)]
            for source, target in zip(sources, targets, strict=True)
        )
        moved.append(_move(other.name, actual, expected))
    if respelled:
        log.warning(
            "%s spells %s otherwise than %s; they are matched by position.",
            other.name,
            count(respelled, "token"),
            reference.name,
        )
    return moved


def _move(name: str, actual: Example, onto: Example) -> Example:
    pairs = list(zip(tokens_of(actual), tokens_of(onto), strict=True))
    starts = {source[0]: target[0] for source, target in pairs}
    ends = {source[1]: target[1] for source, target in pairs}

    def move(span: Span) -> Span:
        if span.start not in starts or span.end not in ends:
            raise InputError(
                f"{place(name, actual)} has the span {span.start}-{span.end} ({span.label}), "
                "which starts or ends inside a token, so it cannot be aligned by position. "
                "Make the texts equal instead."
            )
        return replace(span, start=starts[span.start], end=ends[span.end])

    return replace(
        actual,
        text=onto.text,
        tokens=onto.tokens,
        spans=None if actual.spans is None else tuple(s.with_subjects(move) for s in actual.spans),
        candidates=tuple(span.with_subjects(move) for span in actual.candidates),
    )


def warn_of_foreign_labels(named: Sequence[tuple[str, Sequence[Example]]]) -> None:
    """Warn if a list shares no label with the others, as with `PER` and `person`."""
    used = [set(labels_of(examples)) for _, examples in named]
    for index, ((name, _), labels) in enumerate(zip(named, used, strict=True)):
        others: set[str] = set().union(*used[:index], *used[index + 1 :])
        if labels and others and labels.isdisjoint(others):
            log.warning(
                "%s uses the labels %s, and none of the others' (%s). Check their spelling.",
                *(name, ", ".join(sorted(labels)), ", ".join(sorted(others))),
            )
            return
