"""`runexp report`: one self-contained HTML page about a results folder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from runexp.atomic import is_stream, write_text
from runexp.errors import InputError
from runexp.evaluation.disputes import disputes
from runexp.evaluation.mistakes import KINDS, analyse, excerpts
from runexp.evaluation.results import Result, find_results
from runexp.highlighting import highlighted
from runexp.io.outputs import guard_output
from runexp.logs import log
from runexp.reporting.rendering import cells, split_table
from runexp.reporting.report.figures import learning_curves, step_graph
from runexp.reporting.report.places import Places
from runexp.reporting.tables import tabulate

DISPUTES = 20
# The split to analyse is the first that a step has. Test is last, to discourage tuning on it.
SPLITS = ("dev", "oof", "test")


def report(
    results: str | Path = "results",
    output: str | Path = "report.html",
    *,
    baseline: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the page. It quotes records of the corpus, so share it only as you would those."""
    path = Path(output)
    if path.suffix.lower() not in ("", ".html", ".htm") and not (path.is_dir() or is_stream(path)):
        raise InputError(
            f"{path}: the report is an HTML page, so name it {path.stem}.html. For a PDF, print "
            "that page from a browser. `runexp table` writes the scores in other formats."
        )
    with guard_output(path, "report", overwrite=overwrite):
        write_text(path, _page(Path(results), baseline))


def _page(results: Path, baseline: str | None) -> Iterator[str]:
    steps, notes = find_results(results)
    originals, places = _originals(steps), Places()
    steps = [
        replace(step, run=step.run.with_note(f"same model as {originals[step.run.title]}"))
        if step.run.title in originals
        else step
        for step in steps
    ]
    best, table = _best(steps, originals), tabulate(steps, baseline)
    experiments = [
        _experiment(name, list(group), originals, places, notes)
        for name, group in groupby(steps, lambda step: step.run.experiment)
    ]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.globals.update(excerpts=excerpts, highlighted=highlighted, kinds=KINDS)
    page = environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))
    return page.generate(
        tables=list(_tables(table, best)),
        columns=" ".join(table.columns),
        credits=table.attrs["credits"],
        notes=notes,
        experiments=experiments,
        best=best,
    )


def _split(step: Result) -> str:
    return next(split for split in SPLITS if split in step.scores)


def _originals(steps: Sequence[Result]) -> dict[str, str]:
    """Map the title of each duplicate step to the first step with the same model and records."""
    first: dict[tuple[str, ...], str] = {}
    originals = {}
    for run in (step.run for step in steps if step.scores and step.run.output):
        records = (d for name, d in run.files.items() if name.startswith(("gold/", "predictions/")))
        key = (run.experiment, str(run.output), *sorted(records))
        if first.setdefault(key, run.step) != run.step:
            originals[run.title] = first[key]
    return originals


def _best(steps: Sequence[Result], originals: dict[str, str]) -> set[str]:
    """The titles of the best step and its duplicates, for each experiment and gold split.

    A tie goes to the last step, which is the one that `auto` keeps.
    """

    def model(step: Result) -> tuple[str, str]:
        return step.run.experiment, originals.get(step.run.title, step.run.step)

    def f1(step: Result) -> tuple[float, float]:
        score = step.scores[_split(step)]
        return score.unseen_f1, score.f1

    comparable = defaultdict(list)
    for step in (step for step in reversed(steps) if step.scores):
        run, split = step.run, _split(step)
        comparable[run.experiment, run.corpus.name, split, run.splits.get(split)].append(step)
    best = {model(max(group, key=f1)) for group in comparable.values()}
    return {step.run.title for step in steps if model(step) in best}


def _tables(frame: pd.DataFrame, best: set[str]) -> Iterator[dict[str, Any]]:
    """A table for each experiment and corpus. F1 comes second, so that it is visible on a phone."""
    for (experiment, corpus), rows in frame.groupby(["experiment", "corpus"], sort=False):
        rows = rows.drop(columns=["experiment", "corpus"]).dropna(axis="columns", how="all")
        front = [name for name in ("step", *(f"{split}_f1" for split in SPLITS)) if name in rows]
        rest = [name for name in rows if name not in (*front, "kind")]
        main, *side_tables = split_table(rows[[*front, *rest, "kind"]])
        is_best = [
            f"{experiment}/{step}" in best and kind != "mean"
            for step, kind in zip(main["step"], main["kind"], strict=True)
        ]
        yield {
            "experiment": experiment,
            "corpus": corpus,
            "main": cells(main),
            "is_best": is_best,
            "asides": [cells(table) for table in side_tables if not table.empty],
        }


def _experiment(
    name: str, steps: Sequence[Result], originals: dict[str, str], places: Places, notes: list[str]
) -> dict[str, Any]:
    analyses, by_gold = [], defaultdict(list)
    distinct = [step for step in steps if step.run.title not in originals]
    for step in (step for step in distinct if step.scores):
        run, split = step.run, _split(step)
        try:
            gold, predicted = step.records(split)
            if run.voters == "folds" and "oof" in step.scores:
                by_gold["oof", step.gold_digest("oof")].append((run, *step.records("oof")))
        except InputError as error:
            notes.append(f"the mistakes of {run.title} are left out: {error}")
            log.warning("%s", notes[-1])
            continue
        copies = [s.run.step for s in steps if originals.get(s.run.title) == run.step]
        analysis, place = analyse(gold, predicted), places.of(run, split)
        analyses.append((run, copies, split, step.scores[split], analysis, place))
        if run.learnt_labels:
            by_gold[split, step.gold_digest(split)].append((run, gold, predicted))
    disputed = []
    for (split, _), outputs in by_gold.items():
        runs, golds, predictions = zip(*outputs, strict=True)
        found = disputes(golds[0], predictions)[:DISPUTES]
        disputed.append((split, [run.step for run in runs], found, places.of(runs[0], split)))
    return {
        "name": name,
        "graph": step_graph([step.run for step in steps]),
        "curves": learning_curves([step.run for step in distinct]),
        "analyses": analyses,
        "disputes": disputed,
    }
