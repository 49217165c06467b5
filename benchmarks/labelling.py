"""What `audit` finds of planted faults, and what `select` gains over chance.

python benchmarks/labelling.py audit DIR [--fault changed|deleted] [--folds 3] [--results DIR]
python benchmarks/labelling.py select DIR [--size 500] [--seeds 3] [--results DIR]

DIR is a corpus. The model is a BiLSTM. Only train and dev are read.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import runexp
from runexp import Example
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.io.native import to_record, write_native
from runexp.records import labels_of

LSTM = {"encoder": {"name": "bilstm", "spelling": True, "dropout": 0.3}, "evaluate_every": 99}
SHARE, TOP = 0.05, 100
# Enough of dev to calibrate on.
FEW = 300


def plant(train: Sequence[Example], fault: str) -> tuple[list[Example], set[tuple[str, int, int]]]:
    """Train with a share of its spans changed or deleted, and where those are."""
    source, labels, spoilt, planted = Random(0), labels_of(train), [], set()
    for example in train:
        spans = []
        for span in example.spans or ():
            if source.random() >= SHARE:
                spans.append(span)
                continue
            planted.add((example.id, span.start, span.end))
            other = source.choice([label for label in labels if label != span.label])
            spans += [replace(span, label=other)] * (fault == "changed")
        spoilt.append(replace(example, spans=tuple(spans)))
    return spoilt, planted


def audit(splits: dict[str, list[Example]], given: argparse.Namespace) -> dict[str, Any]:
    train, planted = plant(splits["train"], given.fault)
    data = {"train": list(map(to_record, train)), "dev": list(map(to_record, splits["dev"][:FEW]))}
    name, run = f"{given.folder.name}-{given.fault}", LSTM | {"folds": given.folds, "epochs": 3}
    runexp.run(
        {"name": name, "runs": {"a": run}}, data=data, results=given.results, jobs=given.jobs
    )
    first = runexp.audit(given.results / name / "a", n=TOP)
    worst = ((task.id, task.extra["disputes"][0]) for task in first)
    places = ((id, side) for id, dispute in worst if (side := dispute["old"] or dispute["new"]))
    found = sum((id, side["start"], side["end"]) in planted for id, side in places)
    return {"planted": len(planted), "listed": len(first), "listed and planted": found}


def select(splits: dict[str, list[Example]], given: argparse.Namespace) -> dict[str, Any]:
    scores: dict[str, list[float]] = {"start": [], "random": [], "selected": []}
    for seed in range(given.seeds):
        order = Random(seed).sample(splits["train"], len(splits["train"]))
        start, pool = order[: given.size], {e.id: e for e in order[given.size :]}

        def train(
            name: str, added: Sequence[Example], seed: int = seed, start: Any = start
        ) -> Path:
            data = {"train": [*start, *added], "dev": splits["dev"]}
            manifest = {"name": f"{name}{seed}", "seed": seed, "runs": {"a": LSTM | {"epochs": 5}}}
            records = {split: list(map(to_record, own)) for split, own in data.items()}
            table = runexp.run(manifest, data=records, results=given.results)
            scores[name].append(round(100 * table.dev_f1[0], 2))
            return given.results / f"{name}{seed}" / "a"

        write_native((Example(e.id, e.text) for e in pool.values()), file := given.results / "pool")
        chosen = runexp.select(train("start", []), file, n=given.size)
        train("selected", [pool[example.id] for example in chosen])
        train("random", list(pool.values())[: given.size])
    return {
        name: {"mean": round(statistics.fmean(own), 2), "f1": own} for name, own in scores.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["audit", "select"])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--fault", choices=["changed", "deleted"], default="changed")
    parser.add_argument("--results", type=Path, help="a folder in which to keep the models")
    for name, default in {"folds": 3, "jobs": 1, "size": 500, "seeds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    splits = load_corpus(DataSettings(corpus=str(given.folder)), installed().formats()).splits
    with tempfile.TemporaryDirectory() as scratch:
        given.results = given.results or Path(scratch)
        given.results.mkdir(exist_ok=True)
        print(json.dumps({"audit": audit, "select": select}[given.measure](splits, given)))


if __name__ == "__main__":
    main()
