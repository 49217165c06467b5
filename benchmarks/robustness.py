"""A model's F1 on the same texts, typed in other ways.

python benchmarks/robustness.py CORPUS [--budget 10m] [--model FOLDER] [--sample 400] [--split test]

Without a model, `auto` trains one on the corpus. Each variant of a random sample of the split
prints a line of JSON, with its F1 and its change from the clean text.
"""

import argparse
import json
import re
import tempfile
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import runexp
from runexp import Example, Span
from runexp.api import rewrite
from runexp.api.formats import is_unspaced
from runexp.api.registry import installed
from runexp.automl.profile import locate_data
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.evaluation.scoring import score

# Lines are wrapped at this width, or at half of a shorter text's length.
WIDTH = 40
JOINED = 20
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)} | {0x20: 0x3000}


def each_character(change: Callable[[str], str], example: Example) -> Example:
    return rewrite(example, enumerate(map(change, example.text)))


def title_case(example: Example) -> Example:
    text = example.text
    starts_word = (at == 0 or not text[at - 1].isalpha() for at in range(len(text)))
    cased = (c.upper() if first else c.lower() for c, first in zip(text, starts_word, strict=True))
    return rewrite(example, enumerate(cased))


def without(pattern: str, example: Example) -> Example:
    """Delete the pattern's matches, except those that would leave nothing of a span."""
    for match in reversed(list(re.finditer(pattern, example.text))):
        example = rewrite(example, ((at, "") for at in range(*match.span())))
    return example


def hard_wrapped(example: Example) -> Example:
    text = example.text
    width = max(1, min(WIDTH, len(text) // 2))
    if is_unspaced([text]):
        breaks = range(width, len(text), width)
        return rewrite(example, ((at, f"\n{text[at]}") for at in breaks))
    lines = re.finditer(rf"(?:.{{1,{width}}}|\S+)(?: |$)", text, re.MULTILINE)
    return rewrite(example, ((line.end() - 1, "\n") for line in lines if line[0].endswith(" ")))


def joined(examples: Sequence[Example]) -> Example:
    text, spans = "", list[Span]()

    def shifted(span: Span) -> Span:
        return replace(span, start=span.start + len(text), end=span.end + len(text))

    for example in examples:
        spans += [span.with_subjects(shifted) for span in example.spans or ()]
        text += f"{example.text}\n"
    return Example(examples[0].id, text[:-1], tuple(spans))


def variants(examples: Sequence[Example]) -> dict[str, list[Example]]:
    changes: dict[str, Callable[[Example], Example]] = {
        "clean": lambda example: example,
        "lower": partial(each_character, str.lower),
        "upper": partial(each_character, str.upper),
        "title": title_case,
        "NFD": partial(each_character, partial(unicodedata.normalize, "NFD")),
        "full-width": partial(each_character, lambda character: character.translate(FULL_WIDTH)),
        "punctuation attached": partial(without, r" (?=[.,;:!?)\]%])|(?<=[(\[]) "),
        "final punctuation missing": partial(without, " ?[.!?\u3002\uff01\uff1f]$"),
        "punctuation missing": partial(without, " ?[.,;:!?](?!\\S)|[\u3001\u3002\uff0c\uff1b]"),
        "hard-wrapped": hard_wrapped,
    }
    groups = [joined(examples[at : at + JOINED]) for at in range(0, len(examples), JOINED)]
    return {name: list(map(change, examples)) for name, change in changes.items()} | {
        "twenty joined by line ends": groups
    }


def report(model: runexp.Model, examples: Sequence[Example]) -> None:
    scores: dict[str, float] = {}
    for name, gold in variants(examples).items():
        scores[name] = f1 = 100 * score(gold, list(model.stream(gold))).f1
        row = {"variant": name, "f1": round(f1, 2), "change": round(f1 - scores["clean"], 2)}
        print(json.dumps(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--model", type=Path, help="a model to score, in place of training one")
    parser.add_argument("--sample", type=int, default=400, help="the number of records to score")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    given = parser.parse_args()
    files = locate_data(given.corpus, None)[0]
    if given.split not in files:
        parser.error(f"{given.corpus} has no {given.split} split")
    gold = load_corpus(DataSettings(**files), installed().formats()).splits[given.split]
    sample = Random(0).sample(list(gold), min(given.sample, len(gold)))
    with tempfile.TemporaryDirectory() as results:
        folder = given.model or runexp.auto(files, budget=given.budget, results=results).path
        report(runexp.load(folder), sample)


if __name__ == "__main__":
    main()
