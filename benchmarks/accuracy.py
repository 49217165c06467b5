"""`runexp auto` beside CRFsuite and spaCy, on the same files, cores and time.

python benchmarks/accuracy.py DIR... [--budget 10m] [--tools auto,crfsuite,spacy] [--results DIR]

Each DIR is a corpus. Where it has no labelled test split, its dev split is scored, and every tool
chooses on a part of train. Each tool prints a line of JSON. The peers need the extra `peers`.
They train on one thread, so each core runs an attempt, and dev chooses among those. An attempt's
budget is in CPU time, so that other work on the machine takes none of it.
The tool `fast` is `auto --fast`. Give it other --results than `auto`, or it reuses that search.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from time import monotonic, process_time
from typing import Any

import numpy as np

import runexp
from runexp import Example, Span
from runexp.api.formats import find_positions
from runexp.api.registry import installed
from runexp.automl.budget import parse_budget
from runexp.automl.profile import locate_data
from runexp.data.corpus import Corpus, load_corpus
from runexp.data.settings import DataSettings
from runexp.evaluation.scoring import score
from runexp.io.native import read_native

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# CRFsuite's L1 and L2 weights, from the likeliest to be best. Each core tries them while it can.
PENALTIES = [(0.1, 0.1), (0.01, 0.01), (0.0, 0.3), (0.3, 0.01), (0.02, 0.1), (0.0, 0.03)]
CRF_ROUNDS = 150

Offsets = list[tuple[int, int]]
# Dev F1, and the predictions for test.
Attempt = tuple[float, list[Example]]
Peer = Callable[[Corpus, float, int], Attempt]


def tokens_of(example: Example, corpus: Corpus) -> Offsets:
    return find_positions(example.text, "characters" if corpus.has_character_positions else "words")


def token_spans(example: Example, offsets: Offsets) -> Iterator[tuple[int, int, str]]:
    """The entities that lie on tokens, and of those that overlap the first and longest."""
    starts = {start: at for at, (start, _) in enumerate(offsets)}
    ends, reach = {end: at + 1 for at, (_, end) in enumerate(offsets)}, 0
    for span in sorted(example.spans or (), key=lambda span: (span.start, -span.end)):
        if span.start >= reach and span.start in starts and span.end in ends:
            reach = span.end
            yield starts[span.start], ends[span.end], span.label


def with_spans(
    example: Example, offsets: Offsets, found: Sequence[tuple[int, int, str]]
) -> Example:
    spans = (Span(offsets[start][0], offsets[end - 1][1], label) for start, end, label in found)
    return replace(example, spans=tuple(spans))


def crf_features(text: str, offsets: Offsets) -> list[list[str]]:
    """Words and their pairs in a window of five, with shapes and affixes."""
    words = ["<s>", "<s>", *(text[start:end] for start, end in offsets), "</s>", "</s>"]
    lower = [word.lower() for word in words]
    kinds = [
        "".join(
            "0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in w
        )
        for w in words
    ]
    shapes = ["".join(c for at, c in enumerate(k) if k[at - 1 : at] != c) for k in kinds]
    rows = []
    for at in range(2, len(words) - 2):
        row = [f"w{step}={lower[at + step]}" for step in range(-2, 3)]
        row += [f"p{step}={lower[at + step]} {lower[at + step + 1]}" for step in range(-2, 2)]
        row += [f"s{step}={shapes[at + step]}" for step in range(-1, 2)]
        sizes = range(1, min(5, len(words[at])))
        row += [
            f"{side}{n}={part}"
            for n in sizes
            for side, part in enumerate((lower[at][:n], lower[at][-n:]))
        ]
        rows.append([*row, f"k={kinds[at][:8]}", "bias"])
    return rows


def crfsuite(corpus: Corpus, seconds: float, core: int) -> Attempt:
    import pycrfsuite

    end, trainer = process_time() + seconds, pycrfsuite.Trainer(verbose=False)
    for example in corpus.splits["train"]:
        offsets = tokens_of(example, corpus)
        tags = ["O"] * len(offsets)
        for start, stop, label in token_spans(example, offsets):
            tags[start:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - start - 1)]
        trainer.append(crf_features(example.text, offsets), tags)
    tagger = pycrfsuite.Tagger()

    def predict(example: Example) -> Example:
        offsets, found = tokens_of(example, corpus), list[tuple[int, int, str]]()
        for at, tag in enumerate(tagger.tag(crf_features(example.text, offsets))):
            if found and tag == f"I-{found[-1][2]}" and found[-1][1] == at:
                found[-1] = (found[-1][0], at + 1, tag[2:])
            elif tag != "O":
                found.append((at, at + 1, tag[2:]))
        return with_spans(example, offsets, found)

    best: Attempt = (-1, [])
    took = 0.0
    for c1, c2 in PENALTIES[core % len(PENALTIES) :: CORES]:
        # Its first attempt always runs to its end, even past the budget.
        if took and process_time() + took > end:
            break
        began = process_time()
        trainer.set_params({"c1": c1, "c2": c2, "max_iterations": CRF_ROUNDS})
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(f"{folder}/model")
            with tagger.open(f"{folder}/model"):
                dev = corpus.splits["dev"]
                if (f1 := score(dev, list(map(predict, dev))).f1) > best[0]:
                    best = f1, list(map(predict, corpus.splits["test"]))
        took = process_time() - began
    return best


def spacy(corpus: Corpus, seconds: float, core: int) -> Attempt:
    """Its default CPU pipeline, with a seed for each core. The best epoch on dev is kept."""
    from spacy import blank, tokens, training, util

    end = process_time() + seconds
    util.fix_random_seed(core)
    nlp = blank("xx")
    ner = nlp.add_pipe("ner")

    def document(example: Example, labelled: bool = False) -> Any:
        offsets = tokens_of(example, corpus)
        doc = tokens.Doc(nlp.vocab, [example.text[start:stop] for start, stop in offsets])
        if labelled:
            doc.ents = [tokens.Span(doc, *span) for span in token_spans(example, offsets)]
        return doc

    def predict(examples: Sequence[Example]) -> list[Example]:
        docs = zip(examples, ner.pipe(map(document, examples)), strict=True)
        found = ((e, [(s.start, s.end, s.label_) for s in doc.ents]) for e, doc in docs)
        return [with_spans(e, tokens_of(e, corpus), spans) for e, spans in found]

    texts = (e for e in corpus.splits["train"] if e.text.strip())
    train = [training.Example(document(e), document(e, labelled=True)) for e in texts]
    optimiser, best, weights, scoring = nlp.initialize(lambda: train), -1.0, b"", 0.0
    order = Random(core)
    while not weights or process_time() + 2 * scoring < end:
        order.shuffle(train)
        for batch in util.minibatch(train, 32 if len(train) > 1000 else 8):
            nlp.update(batch, sgd=optimiser, drop=0.1)
            if process_time() + 2 * scoring > end:
                break
        began, dev = process_time(), corpus.splits["dev"]
        if (f1 := score(dev, predict(dev)).f1) > best:
            best, weights = f1, ner.to_bytes()
        scoring = process_time() - began
    ner.from_bytes(weights)
    return best, predict(corpus.splits["test"])


def timed(peer: Peer, corpus: Corpus, seconds: float, core: int) -> tuple[Attempt, float]:
    began = process_time()
    return peer(corpus, seconds, core), process_time() - began


def calibration_error(gold: Sequence[Example], predicted: Sequence[Example]) -> float:
    """The expected calibration error of the predicted spans, in ten bins of equal width."""
    rows = []
    for truth, guess in zip(gold, predicted, strict=True):
        true = {span.key for span in truth.spans or ()}
        rows += [(span.score, span.key in true) for span in guess.spans or ()]
    scores, right = np.array(rows).reshape(-1, 2).T
    gaps = np.bincount(np.minimum(scores * 10, 9).astype(int), scores - right)
    return float(np.abs(gaps).sum() / max(1, len(rows)))


def relations_of(examples: Sequence[Example]) -> list[Example]:
    return [replace(e, spans=tuple(s for s in e.spans or () if s.subject)) for e in examples]


def measure(folder: Path, tool: str, budget: str, results: Path) -> dict[str, Any] | None:
    files = locate_data(folder, None)[0]
    if "test" not in files:
        files["test"] = files.pop("dev")
    corpus = load_corpus(DataSettings(**files), installed().formats())
    gold, began, more = corpus.splits["test"], monotonic(), {}
    if tool in ("auto", "fast"):
        keys: dict[str, Any] = {"name": f"{folder.name}-{budget}", "fast": tool == "fast"}
        result = runexp.auto(files, budget=budget, results=results, **keys)
        predicted = read_native(result.path / "predictions" / "test.jsonl")
        seconds = monotonic() - began
        steps = result.table.step
        more = {"steps": dict(zip(steps, (100 * result.table.dev_f1).round(2), strict=True))}
        more |= {"calibration_error": round(calibration_error(gold, predicted), 3)}
    elif corpus.label_kind in ("relations", "classes"):
        return None
    else:
        peer = {"crfsuite": crfsuite, "spacy": spacy}[tool]
        with ProcessPoolExecutor(CORES) as cores:
            tries = cores.map(partial(timed, peer, corpus, parse_budget(budget)), range(CORES))
            attempts, times = zip(*tries, strict=True)
        predicted, seconds = max(attempts, key=lambda attempt: attempt[0])[1], max(times)
    if corpus.label_kind == "relations":
        gold, predicted = relations_of(gold), relations_of(predicted)
    f1 = round(100 * score(gold, predicted).f1, 2)
    return {
        "corpus": folder.name,
        "tool": tool,
        "budget": budget,
        "f1": f1,
        "seconds": round(seconds),
    } | more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--tools", default="auto,crfsuite,spacy")
    parser.add_argument("--results", type=Path, help="a new folder, in which to keep the models")
    given = parser.parse_args()
    for folder in given.folders:
        for tool in given.tools.split(","):
            with tempfile.TemporaryDirectory() as scratch:
                if row := measure(folder, tool, given.budget, given.results or Path(scratch)):
                    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
