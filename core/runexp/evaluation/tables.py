"""The results table: a row for each step that has span scores."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from runexp.errors import InputError
from runexp.evaluation.rendering import EXPORT_COLUMNS, RATIOS, render
from runexp.evaluation.steps import SPLITS, Corpus, Ratios, Run, read_run, read_scores

__all__ = ["render", "results", "step_table"]


def results(folder: str | Path = "results") -> pd.DataFrame:
    """The table of every step in a results folder, or in one experiment's folder."""
    folder = Path(folder)
    advice = "Run a manifest first, or name the folder that holds its results."
    if not folder.is_dir():
        fault = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {fault}. {advice}")
    steps = _find_steps(folder, depth=2)
    if not steps:
        raise InputError(f"{folder} holds no finished steps. {advice}")
    frame = step_table(steps)
    if frame.empty:
        raise InputError(
            f"no step in {folder} has span scores. They come from a run or an ensemble "
            "whose corpus has a labelled dev or test split."
        )
    return frame


def step_table(
    step_folders: Sequence[Path], unfinished: Sequence[tuple[dict[str, Any], str]] = ()
) -> pd.DataFrame:
    """Scores are from 0 to 1. `attrs["credits"]` lists the credits of the rows' corpora.

    `unfinished` gives, for each step that has no result, the keys of its run.json and a note.
    """
    steps = [(read_run(folder), read_scores(folder)) for folder in step_folders]
    steps = [step for step in steps if step[1] or step[0].export]
    steps += [(Run.model_validate(record | {"note": note}), {}) for record, note in unfinished]
    steps.sort(key=lambda step: _order(step[0]))
    splits = [split for split in SPLITS if any(split in scores for _, scores in steps)]
    ratios = [f"{split}_{ratio}" for split in splits for ratio in RATIOS]
    exported = EXPORT_COLUMNS if any(run.export for run, _ in steps) else ()
    frame = pd.DataFrame(
        [_row(run, scores) for run, scores in steps],
        columns=["experiment", "step", "kind", "corpus", *ratios, *exported, "seconds", "note"],
    )
    credits = (run.corpus.credit for run, _ in steps if run.corpus.credit)
    frame.attrs["credits"] = list(dict.fromkeys(credits))
    return frame


def _find_steps(folder: Path, depth: int) -> list[Path]:
    try:
        if (folder / "run.json").exists() or (folder / "metrics.json").exists():
            return [folder]
        entries = sorted(folder.iterdir()) if depth else []
        inner = [entry for entry in entries if entry.is_dir() and not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    return [step for entry in inner for step in _find_steps(entry, depth - 1)]


def _order(run: Run) -> tuple[str, str, int, str]:
    """Numbers in names sort by value, which puts exp10 after exp9."""
    padded = re.sub(r"\d+", lambda number: number[0].zfill(20), run.experiment)
    return padded, run.experiment, run.order, run.step


def _row(run: Run, scores: dict[str, Ratios]) -> dict[str, Any]:
    return {
        "experiment": run.experiment,
        "step": run.step,
        "kind": run.kind,
        "corpus": _describe(run.corpus),
        **{f"{split}_{name}": value for split in scores for name, value in scores[split]},
        **{f"{side}_{name}": value for side, own in run.export or () for name, value in own},
        "seconds": run.seconds,
        "note": f"fitted on {run.fitted_on}" if run.fitted_on else run.note,
    }


def _describe(corpus: Corpus) -> str:
    synthetic = " (synthetic)" if corpus.synthetic else ""
    limit = "" if corpus.limit is None else f" (limit {corpus.limit})"
    return corpus.name + synthetic + limit
