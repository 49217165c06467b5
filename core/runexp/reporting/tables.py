"""The results table: a row for each step that has span scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from runexp.data import settings as data_settings
from runexp.errors import InputError, count, suggest
from runexp.evaluation.results import SPLITS, Corpus, Ratios, Result, Run, find_results
from runexp.evaluation.significance import paired_test, record_counts
from runexp.logs import log
from runexp.paths import size_of
from runexp.reporting.rendering import EXPORT_COLUMNS, RATIOS, SPLIT_COLUMNS

Row = dict[str, Any]


def results(
    folder: str | Path = "results", *, baseline: str | None = None, labels: bool = False
) -> pd.DataFrame:
    """The table of every step in a results folder, or in one experiment's folder.

    `baseline` names a step, or EXPERIMENT/STEP, to test each row against. With `labels`, each
    step also gets a row for each label.
    """
    frame = tabulate(find_results(Path(folder))[0], baseline, labels)
    if frame.empty:
        raise InputError(
            f"no step in {folder} has span scores. They come from a run or an ensemble "
            "whose corpus has a labelled dev or test split."
        )
    return frame


def tabulate(
    found: Sequence[Result], baseline: str | None = None, labels: bool = False
) -> pd.DataFrame:
    """Scores are from 0 to 1. `attrs["credits"]` lists the credits of the rows' corpora."""
    steps = [s for s in found if s.scores or s.agreement is not None or s.run.export or s.run.note]
    steps.sort(key=lambda step: step.run.rank)
    reference = None if baseline is None else _find_baseline(baseline, steps)
    rows: list[Row] = []
    for step, settings in zip(steps, differing_settings([s.run for s in steps]), strict=True):
        if step.run.voters == "seeds" and step.members:
            rows.append(_mean_row(step))
        try:
            gains = _compare(step, reference)
        except InputError as error:
            log.warning("%s is not compared with the baseline: %s", step.run.title, error)
            gains = {}
            step = replace(step, run=step.run.with_note("not compared: a file is damaged"))
        rows.append(_row(step) | {"settings": settings} | gains)
        rows += _label_rows(step) if labels else ()
    metrics = [f"{split}_{name}" for split in SPLITS for name in SPLIT_COLUMNS]
    present = {key for row in rows for key, value in row.items() if value not in (None, "")}
    columns = [
        *("experiment", "step", "kind", "corpus"),
        *(
            column
            for column in ("label", *metrics, "agreement", *EXPORT_COLUMNS)
            if column in present
        ),
        *("seconds", "note", *present & {"settings"}),
    ]
    frame = pd.DataFrame(rows, columns=columns)
    frame = frame.fillna({"label": "(all)", "note": "", "settings": ""})
    credits = (step.run.corpus.credit for step in steps if step.run.corpus.credit)
    frame.attrs["credits"] = list(dict.fromkeys(credits))
    return frame


def with_costs(frame: pd.DataFrame, found: Sequence[Result]) -> pd.DataFrame:
    """One experiment's table, with each model's `texts_per_second` and `megabytes`."""
    costs = {}
    for step in found:
        run = step.run
        speed = run.export.onnx.texts_per_second if run.export else run.texts_per_second
        costs[run.step] = speed, size_of(step.folder / "model") / 1e6 or None
    frame, at = frame.copy(), list(frame.columns).index("seconds")
    for index, name in enumerate(["texts_per_second", "megabytes"]):
        frame.insert(at + index, name, np.array([costs[s][index] for s in frame["step"]], float))
    return frame


def _find_baseline(name: str, steps: Sequence[Result]) -> Result:
    matches = [step for step in steps if name in (step.run.step, step.run.title)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        titles = ", ".join(step.run.title for step in matches)
        raise InputError(f'the baseline "{name}" could be any of {titles}. Give one of these.')
    names = {name for step in steps for name in (step.run.step, step.run.title)}
    raise InputError(f'the baseline "{name}" is no step with scores. {suggest(name, names)}')


def _names(run: Run) -> Row:
    names = {"experiment": run.experiment, "step": run.step, "kind": run.kind}
    return names | {"corpus": _corpus_name(run.corpus)}


def _ratios(split: str, ratios: Ratios) -> Row:
    return {f"{split}_{name}": getattr(ratios, name) for name in (*RATIOS, "accuracy", "macro_f1")}


def _row(step: Result) -> Row:
    run, row = step.run, _names(step.run) | {"agreement": step.agreement}
    for split, score in step.scores.items():
        low, high = score.f1_interval or (None, None)
        row |= _ratios(split, score) | {f"{split}_f1_low": low, f"{split}_f1_high": high}
        row |= {f"{split}_seen": score.seen, f"{split}_clean_f1": score.clean and score.clean.f1}
        if score.entities and score.relations:
            row[f"{split}_entity_f1"] = score.entities.f1
            row[f"{split}_relation_f1"] = score.relations.f1
    row |= {f"{side}_{name}": value for side, part in run.export or () for name, value in part}
    notes = [f"vote of {run.voters}"] if run.voters and step.scores else []
    notes += [f"fitted on {' and '.join(run.fitted_on)}"] if run.fitted_on else []
    if run.chosen is not None:
        notes = [f"{run.needs[run.chosen]}, chosen on dev"]
    if estimated := [split for split, score in step.scores.items() if score.estimated]:
        notes.append(f"{' and '.join(estimated)} estimated from partial labels")
    unanswered = ((split, score.unanswered) for split, score in step.scores.items())
    notes += [f"{split}: {count(n, 'text')} unanswered" for split, n in unanswered if n]
    if unknown := run.corpus.unknown:
        whose = "" if unknown == (run.step,) else f" of {' and '.join(unknown)}"
        notes.append(f"training data{whose} unknown")
    return row | {"seconds": run.seconds, "note": "; ".join(filter(None, [run.note, *notes]))}


def _mean_row(step: Result) -> Row:
    note = "; ".join(filter(None, (step.run.note, f"mean of {len(step.run.needs)} seeds")))
    row = _names(step.run) | {"kind": "mean", "note": note}
    for split, spread in step.members.items():
        row |= _ratios(split, spread) | {f"{split}_f1_sd": spread.deviation}
        row[f"{split}_seen"] = step.scores[split].seen
    return row


def _label_rows(step: Result) -> Iterator[Row]:
    for label in sorted({label for score in step.scores.values() for label in score.labels}):
        row = _names(step.run) | {"label": label, "note": step.run.note}
        for split, score in step.scores.items():
            row |= _ratios(split, score.labels[label]) if label in score.labels else {}
        yield row


def _compare(step: Result, baseline: Result | None) -> Row:
    row: Row = {}
    if baseline is None or step is baseline:
        return row
    for split in step.scores.keys() & baseline.scores.keys():
        if step.gold_digest(split) == baseline.gold_digest(split):
            # Leave out records that leaked into either model's training, which would bias the gain.
            seen = step.scores[split].seen_ids | baseline.scores[split].seen_ids
            pairs = [side.records(split) for side in (step, baseline)]
            if clean := [at for at, example in enumerate(pairs[0][0]) if example.id not in seen]:
                counts = (record_counts(*pair)[clean] for pair in pairs)
                row[f"{split}_gain"], row[f"{split}_p"] = paired_test(*counts)
    if not row:
        log.info("%s shares no unseen scored records with the baseline", step.run.title)
    return row


def _corpus_name(corpus: Corpus) -> str:
    synthetic = " (synthetic)" if corpus.synthetic else ""
    limit = "" if corpus.limit is None else f" (limit {corpus.limit})"
    return corpus.name + synthetic + limit


# Settings that are in other columns, do not affect results, or are too long to show.
_HIDDEN = {
    *("description", "micro_batch_size", "gradient_checkpointing"),
    *("checkpoint_minutes", "checkpoint_steps", "data.normalise", "data.corpus"),
    *("lexicon", "patterns", "predictions"),
}
_FILES = {f"data.{split}" for split in (*data_settings.SPLITS, "corrections")}


def differing_settings(runs: Sequence[Run]) -> list[str]:
    """For each run, "key=value, ..." for the settings that vary among runs of the same kind."""
    flat = [dict(_flatten(run.settings | {"data": run.data}, "")) for run in runs]
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run, keys in zip(runs, flat, strict=True):
        for key, value in keys.items():
            values[run.kind, key].add(value)
    return [
        ", ".join(f"{k}={v}" for k, v in keys.items() if v and len(values[run.kind, k]) > 1)
        for run, keys in zip(runs, flat, strict=True)
    ]


def _flatten(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if key in _HIDDEN:
        return
    if key in _FILES:
        yield key, "+".join("/".join(PurePath(file).parts[-2:]) for file in value)
    elif isinstance(value, dict) and key != "data.rename":
        for inner, item in value.items():
            yield from _flatten(item, key if inner == "name" else f"{key}.{inner}".lstrip("."))
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        yield key, "+".join(str(item.get("name")) for item in value)
        for item in value:
            options = {inner: option for inner, option in item.items() if inner != "name"}
            yield from _flatten(options, f"{key}.{item.get('name')}")
    else:
        yield key, _format_value(value)


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return "+".join(f"{old}:{new}" for old, new in value.items())
    if isinstance(value, list):
        return "+".join(map(_format_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
