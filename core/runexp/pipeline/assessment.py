"""What every scored step gets besides its scores: its gold, an interval, and a clean score."""

import json
from dataclasses import replace
from pathlib import Path

from runexp.atomic import write_json
from runexp.data.native import read_native, write_native
from runexp.evaluation.scoring import score
from runexp.evaluation.significance import f1_interval, record_counts
from runexp.pipeline.planning import Experiment, Planned


def assess(experiment: Experiment, planned: Planned, output: Path) -> None:
    metrics = json.loads((output / "metrics.json").read_bytes())
    for split, gold in planned.dataset.scored.items():
        predicted = read_native(output / "predictions" / f"{split}.jsonl")
        bare = (replace(example, extra={}, tokens=None, candidates=()) for example in gold)
        write_native(bare, output / "gold" / f"{split}.jsonl")
        metrics[split]["f1_interval"] = f1_interval(record_counts(gold, predicted))
        if seen := experiment.leaks.ids(planned.step, split):
            clean = [pair for pair in zip(gold, predicted, strict=True) if pair[0].id not in seen]
            metrics[split]["seen_ids"] = [example.id for example in gold if example.id in seen]
            metrics[split]["clean"] = score(*zip(*clean, strict=True)).to_json() if clean else None
    write_json(output / "metrics.json", metrics)
