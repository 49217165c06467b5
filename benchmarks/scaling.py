"""CPU seconds to vote on and report one record of many spans, and to plan many steps.

python benchmarks/scaling.py [--spans 2000] [--steps 1000] [--model ENSEMBLE]

All data is synthetic. Imports are not timed.
"""

import argparse
import io
import json
import logging
import statistics
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from random import Random
from time import process_time
from typing import Any

import runexp
from runexp import vote
from runexp.cli import main as command
from runexp.evaluation.files import score_files

Work = Callable[[], Any]


def write_record(path: Path, number: int, seed: int, nested: bool) -> Path:
    """A third of the spans have another edge or label than gold, which is seed 0."""
    source, spans = Random(seed), []
    for at in range(number):
        # Nested, each span lies inside all those before it.
        start, end = (2 * at, 4 * number - 2 * at) if nested else (4 * at, 4 * at + 3)
        slip = source.randrange(6) if seed else None
        span = {"start": start, "end": end - (slip == 0), "label": "ab"[slip == 1]}
        spans.append(span | {"score": round(source.uniform(0.5, 1), 2)})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"id": "0", "text": "abc " * number, "spans": spans}) + "\n")
    return path


def span_work(root: Path, number: int, nested: bool) -> dict[str, Work]:
    members = []
    for seed in (1, 2):
        step = root / "results" / "bench" / str(seed)
        gold = write_record(step / "gold" / "dev.jsonl", number, 0, nested)
        members.append(write_record(step / "predictions" / "dev.jsonl", number, seed, nested))
        record = {"format": 1, "kind": "run", "experiment": "bench", "step": step.name}
        record |= {"order": seed, "corpus": {"name": "one"}, "labels": ["a", "b"], "history": []}
        (step / "run.json").write_text(json.dumps(record))
        metrics = {"dev": score_files(gold, members[-1]).to_json()}
        (step / "metrics.json").write_text(json.dumps(metrics))
    return {
        "vote": lambda: vote(members, root / "vote.jsonl"),
        "report": lambda: runexp.report(root / "results", root / "report.html"),
    }


def plan(root: Path, keys: str) -> Work:
    (manifest := root / "many.toml").write_text(
        f'[runs.a]\nencoder = "bilstm"\nhead = "crf"\n{keys}'
    )

    def work() -> None:
        with suppress(SystemExit), redirect_stdout(io.StringIO()) as printed:
            command(["plan", str(manifest), "--results", str(root / "none")])
        assert "Results go to" in printed.getvalue()

    return work


def seconds(rounds: int, *works: Work) -> list[float]:
    """The median of each. They take turns, after a round that is not counted."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(1 + rounds):
        for work, taken in zip(works, times, strict=True):
            began = process_time()
            work()
            taken.append(process_time() - began)
    return [statistics.median(taken[1:]) for taken in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=1000, help="a multiple of 100")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", type=Path, help="an ensemble, to time its predictions too")
    parser.add_argument("--text", default="Bo left Oakby . ", help="repeated for that ensemble")
    given = parser.parse_args()
    logging.getLogger("runexp").setLevel(logging.ERROR)
    sizes = (given.spans, 10 * given.spans)

    def compare(name: str, *works: Work) -> None:
        few, many = seconds(given.rounds, *works)
        print(f"{name}: {few:.3f} s, and {many:.3f} s for ten times the spans: {many / few:.1f}x")

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for shape in ("flat", "nested"):
            few, many = (span_work(root / f"{shape}{n}", n, shape == "nested") for n in sizes)
            for name in few:
                compare(f"{name}, {shape}", few[name], many[name])
        if given.model:
            model = runexp.load(given.model)
            compare("predict", *(lambda n=n: model.predict([given.text * (n // 2)]) for n in sizes))
        tens, sweep = [*range(10)], [*range(1, 1 + given.steps // 100)]
        manifests = {
            "a sweep": f"sweep.epochs = {[*range(1, given.steps + 1)]}",
            "folds": f"folds = {given.steps}",
            "folds, seeds and a sweep": f"folds = 10\nseeds = {tens}\nsweep.epochs = {sweep}",
        }
        for name, keys in manifests.items():
            print(f"plan, {given.steps:,} runs of {name}: {seconds(1, plan(root, keys))[0]:.2f} s")


if __name__ == "__main__":
    main()
