"""`runexp auto` with no labels: a student of a word list, or of a simulated language model.

python benchmarks/teachers.py DIR --lexicon FILE   a table of `label` and `name`
python benchmarks/teachers.py DIR --share 0.5      a list of that share of train's distinct names
python benchmarks/teachers.py DIR --requests 1500  the server of simulated_llm.py

`auto` gets only the texts of DIR's train split. Its model and the teacher are scored on --split.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

from simulated_llm import Teacher, model_table, read_corpus, serving, teacher_f1

import runexp
from runexp import Example
from runexp.evaluation.scoring import score


def some_names(train: list[Example], share: float) -> dict[str, list[str]]:
    spans = ((e, s) for e in train for s in e.spans or () if s.subject is None)
    names = sorted({(span.label, e.text[span.start : span.end]) for e, span in spans})
    lexicon = defaultdict(list)
    for label, name in random.Random(0).sample(names, round(share * len(names))):
        lexicon[label].append(name)
    return lexicon


def f1(model: runexp.Model, gold: list[Example]) -> float:
    """On the labels that the model has."""
    known = [e.with_spans(tuple(s for s in e.spans or () if s.label in model.labels)) for e in gold]
    return round(100 * score(known, model.predict([example.text for example in gold])).f1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    teachers = parser.add_mutually_exclusive_group(required=True)
    teachers.add_argument("--lexicon", type=Path)
    teachers.add_argument("--share", type=float)
    teachers.add_argument("--requests", type=int)
    parser.add_argument("--split", default="dev")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--results")
    given = parser.parse_args()
    splits, figures = read_corpus(given.corpus), dict[str, Any]()
    train, gold = splits["train"], splits[given.split]
    with ExitStack() as stack:
        results = given.results or stack.enter_context(tempfile.TemporaryDirectory())
        if given.requests:
            url = stack.enter_context(serving(server := Teacher(train)))
            keys = {"models": {"llm": model_table(url, server.labels, max_requests=given.requests)}}
        else:
            keys = {"lexicon": given.lexicon or some_names(train, given.share)}
        began, texts = monotonic(), [example.text for example in train]
        result = runexp.auto(texts, budget=given.budget, results=results, **keys)
        figures |= {"seconds": round(monotonic() - began), "best": f1(result.model, gold)}
        if given.requests:
            teacher = round(100 * teacher_f1(gold, results), 2)
            figures |= {"teacher": teacher, "texts_asked": len(server.answered)}
        else:
            figures["teacher"] = f1(runexp.load(result.path.with_name("lexicon")), gold)
    print(json.dumps(figures | {"steps": result.table.step.tolist()}))


if __name__ == "__main__":
    main()
