"""Computing an ensemble step."""

import logging
import shutil
from typing import Any

from runexp.atomic import write_json
from runexp.data.native import read_native, write_native
from runexp.evaluation.fitting import fit_threshold
from runexp.evaluation.scoring import score
from runexp.evaluation.voting import Member, vote
from runexp.inference.folder import VotedModel, member_folder, write_description
from runexp.manifest.schema import EnsembleSettings
from runexp.pipeline.planning import Experiment, Planned
from runexp.pipeline.store import copy_result

log = logging.getLogger("runexp")


def vote_step(experiment: Experiment, planned: Planned) -> dict[str, Any]:
    """Fill the workspace's output, and return what there is to add to run.json."""
    settings, splits = planned.step.settings, planned.dataset.splits
    assert isinstance(settings, EnsembleSettings)
    records = [experiment.finished[name] for name in settings.members]
    folders = [experiment.store.entry(record["fingerprint"]) for record in records]
    output = experiment.store.workspace(planned.fingerprint).output
    shutil.rmtree(output, ignore_errors=True)

    def members(split: str) -> list[Member]:
        return [
            Member(name, read_native(folder / "predictions" / f"{split}.jsonl"), tuple(r["labels"]))
            for name, folder, r in zip(settings.members, folders, records, strict=True)
        ]

    weights = settings.weights or (1.0,) * len(records)
    nested = any(r["nested"] for r in records) if settings.nested is None else settings.nested
    hard, threshold = settings.hard, settings.threshold
    if threshold == "fit":
        threshold = fit_threshold(members("dev"), weights, splits["dev"], hard=hard, nested=nested)
        log.info("%s: the threshold fitted on dev is %g", planned.step.name, threshold)
    metrics = {}
    for index, (split, gold) in enumerate(splits.items()):
        voted = vote(members(split), weights, threshold, hard=hard, nested=nested, warn=not index)
        write_native(voted, output / "predictions" / f"{split}.jsonl")
        if all(example.spans is not None for example in gold):
            metrics[split] = score(gold, voted).to_json()
    write_json(output / "metrics.json", metrics)
    model = VotedModel(weights=weights, threshold=threshold, hard=hard, nested=nested)
    write_description(output / "model", model)
    for index, folder in enumerate(folders):
        copy_result(folder / "model", member_folder(output / "model", index))
    fitted = settings.threshold == "fit" or any(record.get("fitted_on") for record in records)
    return {
        "labels": records[0]["labels"],
        "nested": nested,
        "weights": list(weights),
        "threshold": threshold,
        "fitted_on": "dev" if fitted else None,
    }
