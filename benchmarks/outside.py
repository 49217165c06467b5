"""A published tagger beside transformers' `pipeline`, and the cost of a large lexicon.

python benchmarks/outside.py tagger MODEL FILE [OLD=NEW]...
python benchmarks/outside.py lexicon [ENTRIES]

Only the labels that are renamed are scored. The lexicon's entries and texts are synthetic.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from string import ascii_lowercase
from time import perf_counter
from typing import Any

import runexp
from runexp import Example, Span
from runexp.api.registry import installed
from runexp.evaluation.scoring import score
from runexp.io.files import read_examples
from runexp.io.tags import tags_to_spans
from runexp.io.tokens import tokens_of


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = perf_counter()
    return work(), round(perf_counter() - began, 3)


def tagger(name: str, file: str, *pairs: str) -> Iterator[dict[str, Any]]:
    import torch
    import transformers

    names = dict(pair.split("=") for pair in pairs)
    gold = [
        replace(e, spans=tuple(s for s in e.spans or () if s.label in names.values()))
        for e in read_examples(Path(file), installed().formats())
    ]
    texts, model, pipeline = (
        [e.text for e in gold],
        runexp.load(name),
        transformers.pipeline("ner", name),
    )

    def ours(examples: list[Example]) -> list[list[Any]]:
        return [[span.key for span in e.spans or ()] for e in model.stream(examples)]

    def first_pieces(example: Example) -> list[Any]:
        """The usual way to score a tagger: by the first piece of each of the file's tokens."""
        tokens = tokens_of(example)
        words = [example.text[start:end] for start, end in tokens]
        inputs = pipeline.tokenizer(words, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            best = pipeline.model(**inputs).logits[0].argmax(-1).tolist()
        first = dict(reversed(list(zip(inputs.word_ids(), best, strict=True))))
        tags = [pipeline.model.config.id2label.get(first.get(at), "O") for at in range(len(words))]
        return [(tokens[s.start][0], tokens[s.end - 1][1], s.label) for s in tags_to_spans(tags)]

    def theirs(strategy: str, batch_size: int) -> list[list[Any]]:
        found = pipeline(texts, aggregation_strategy=strategy, batch_size=batch_size)
        return [[(s["start"], s["end"], s["entity_group"]) for s in spans] for spans in found]

    sizes = {"simple": 1, "first": 4, "average": 8, "max": 32}
    model.predict(texts[:8])
    pipeline(texts[:8])
    sides = {
        "runexp": partial(ours, gold),
        "runexp, raw text": partial(ours, [Example(e.id, e.text) for e in gold]),
        "first pieces": lambda: list(map(first_pieces, gold)),
        **{f"pipeline, {s}, batch {size}": partial(theirs, s, size) for s, size in sizes.items()},
    }
    for side, work in sides.items():
        found, seconds = timed(work)
        predicted = [
            replace(
                e, spans=tuple(Span(*key[:2], names[key[2]]) for key in keys if key[2] in names)
            )
            for e, keys in zip(gold, found, strict=True)
        ]
        yield {"side": side, "f1": round(100 * score(gold, predicted).f1, 2), "seconds": seconds}


def lexicon(most: str = "1000000") -> Iterator[dict[str, Any]]:
    source = Random(0)

    def word() -> str:
        return "".join(source.choices(ascii_lowercase, k=source.randint(4, 9))).title()

    entries = [f"{word()} {word()}" for _ in range(int(most))]
    texts = [" ".join([*(word() for _ in range(18)), entries[at % 100]]) for at in range(5000)]
    for size in (len(entries) // 1000, len(entries)):
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "names.txt")).write_text("\n".join(entries[:size]))
            (few := Path(folder, "few.txt")).write_text("\n".join(texts[:9]))
            models = {"known": {"lexicon": {"name": file}}}
            manifest = {"name": "bench", "data": {"unlabelled": few}, "models": models}
            building = timed(partial(runexp.run, manifest, results=folder))[1]
            model, loading = timed(partial(runexp.load, Path(folder, "bench", "known")))
            seconds = min(timed(partial(model.predict, texts))[1] for _ in range(3))
        figures = {"build_seconds": building, "load_seconds": loading}
        yield {"entries": size, **figures, "microseconds_a_text": round(1e6 * seconds / len(texts))}


if __name__ == "__main__":
    measures: dict[str, Callable[..., Iterator[Any]]] = {"tagger": tagger, "lexicon": lexicon}
    if not sys.argv[1:] or sys.argv[1] not in measures:
        sys.exit(__doc__)
    for row in measures[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps(row), flush=True)
