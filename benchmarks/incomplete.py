"""`runexp auto` on unfinished labels, and how true its headline score is.

python benchmarks/incomplete.py sheets DIR       only a tenth of a sheet's rows are labelled
python benchmarks/incomplete.py blanks DIR       a sheet whose blank rows truly hold nothing
python benchmarks/incomplete.py new-label DIR    the last of --labels is in 50 new rows alone
python benchmarks/incomplete.py partial DIR      70% of train's and dev's spans are removed
python benchmarks/incomplete.py headline DIR     samples of 300 records, each as one file
python benchmarks/incomplete.py calibration DIR  the whole corpus

DIR is a corpus with a labelled test split. Each search prints a line of JSON.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from accuracy import calibration_error

import runexp
from runexp import Example
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.evaluation.scoring import score
from runexp.io.native import read_native

# A search's name, its data, the keywords of `auto`, and the records to score it on.
Case = tuple[str, Any, dict[str, Any], Sequence[Example]]


def only(examples: Sequence[Example], labels: Sequence[str]) -> list[Example]:
    return [e.with_spans(tuple(s for s in e.spans or () if s.label in labels)) for e in examples]


def sheet(examples: Sequence[Example], labels: Sequence[str]) -> pd.DataFrame:
    def cell(example: Example, label: str) -> str:
        spans = (span for span in example.spans or () if span.label == label)
        return " | ".join(example.text[span.start : span.end] for span in spans)

    return pd.DataFrame({"text": e.text, **{n: cell(e, n) for n in labels}} for e in examples)


def cases(arguments: argparse.Namespace, splits: dict[str, list[Example]]) -> Iterator[Case]:
    rng, labels, train = random.Random(0), arguments.labels.split(","), splits["train"]
    if arguments.case == "blanks":
        labels = sorted({span.label for example in train for span in example.spans or ()})
    columns = {"options": {"mention_fields": labels}}
    test = only(splits["test"], labels)
    if arguments.case == "sheets":
        rows = rng.sample(train, 3000)
        top = [*rows[:300], *only(rows[300:], [])]
        yield "300 alone", sheet(rows[:300], labels), columns, test
        yield "at the top", sheet(top, labels), columns, test
        yield "scattered", sheet(rng.sample(top, len(top)), labels), columns, test
    elif arguments.case == "blanks":
        yield "as a sheet", sheet(train, labels), columns, test
        yield "as records", train, {}, test
    elif arguments.case == "new-label":
        rows, old = rng.sample(train, 350), labels[:-1]
        yield "old rows", sheet(rows[:300], old), {"options": {"mention_fields": old}}, test
        yield "both", pd.concat([sheet(rows[:300], old), sheet(rows[300:], labels)]), columns, test
    elif arguments.case == "partial":
        thinned = {
            name: [
                e.with_spans(tuple(span for span in e.spans or () if rng.random() >= 0.7))
                for e in splits[name]
            ]
            for name in ("train", "dev")
        }
        for partial in (True, False):
            data = thinned | {"test": splits["test"]}
            yield f"partial={partial}", data, {"partial": partial}, splits["test"]
    elif arguments.case == "headline":
        for seed in range(arguments.samples):
            rows = random.Random(seed).sample(train, len(train))
            yield f"sample {seed}", rows[:300], {}, rows[300 : 300 + arguments.rest]
    else:
        yield "whole", arguments.corpus, {}, splits["test"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ("sheets", "blanks", "new-label", "partial", "headline", "calibration")
    parser.add_argument("case", choices=names)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--budget", default="1m")
    parser.add_argument("--labels", default="prov,city,district,town")
    parser.add_argument("--samples", type=int, default=10)
    parser.add_argument("--rest", type=int, default=2000, help="Records to score a sample on.")
    parser.add_argument("--only", help="The name of one search.")
    arguments = parser.parse_args()
    splits = load_corpus(DataSettings(corpus=arguments.corpus), installed().formats()).splits
    for name, data, keywords, gold in cases(arguments, splits):
        if arguments.only not in (None, name):
            continue
        with tempfile.TemporaryDirectory() as results:
            result = runexp.auto(data, budget=arguments.budget, results=results, **keywords)
            if gold is splits["test"]:
                predicted = read_native(result.path / "predictions" / "test.jsonl")
            else:
                predicted = result.model.predict([example.text for example in gold])
        found, best = score(gold, predicted), result.table.set_index("step").loc["best"]
        line = {"search": name, "best": best.kind, "f1": found.f1, "dev_f1": best.dev_f1}
        line |= {"calibration_error": calibration_error(gold, predicted)}
        line |= {"headline": result.headline.model_dump()}
        print(json.dumps(line | {"labels": {n: c.f1 for n, c in found.labels.items()}}), flush=True)


if __name__ == "__main__":
    main()
