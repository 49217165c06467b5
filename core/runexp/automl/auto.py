"""`runexp.auto`: its arguments, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runexp.automl.budget import Clock, parse_budget
from runexp.automl.given import Given, given_models, lexicon_table
from runexp.automl.growing import GrowingManifest
from runexp.automl.portfolio import load_portfolio
from runexp.automl.profile import locate_data
from runexp.automl.search import Search
from runexp.automl.state import (
    BEST,
    MANIFEST,
    SAMPLE,
    STUDENT,
    TEACHER,
    Headline,
    SearchState,
)
from runexp.digests import digest
from runexp.errors import InputError
from runexp.execution.job import Placement
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions
from runexp.logs import show_notes
from runexp.pipeline.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

    from runexp.prediction.model import Model


@dataclass(frozen=True)
class AutoResult:
    """What `runexp.auto` leaves."""

    # As `runexp.run` gives it, with each model's `texts_per_second` and `megabytes`.
    table: "pd.DataFrame"
    # The folder of the step `best`, and the manifest that reproduces it.
    path: Path
    manifest: Path
    # Its score on texts that chose nothing: `f1`, `low`, `high` and `measured_on`.
    headline: Headline
    # Where no labels scored it: a sheet of texts to check, and to give back as `corrections`.
    sample: Path | None = None

    @cached_property
    def model(self) -> "Model":
        from runexp.prediction.model import load

        return load(self.path)


def auto(
    data: Any,
    *,
    budget: str | float = "10m",
    results: str | Path = "results",
    name: str = "auto",
    portfolio: str | Path | None = None,
    options: ReadOptions | Mapping[str, Any] | None = None,
    models: Given = (),
    lexicon: Any = (),
    corrections: Any = (),
    partial: bool = False,
    fast: bool = False,
) -> AutoResult:
    """Train the best model that fits in `budget`: "90s", "10m", "1h30m" or a number of seconds.

    `data` is a file, a folder, a known corpus, a DataFrame, a list of records, or a dict of
    splits. `options` has the keys of [data] that say how it is read, such as `text_field`.
    `models` lists those that you already have, or is a dict like a manifest's [models].
    `lexicon` is a table of `label` and `name`, or a dict of each label's file or list of names.
    Where most texts have no labels, these teach.
    `corrections` lists files or frames of labels to lay over the data, such as a reviewed sheet.
    `partial` says that the given spans are right, and that others may be missing.
    With `fast`, the best model teaches a small one, and `best` is that student's export.
    """
    show_notes()
    clock, seconds = Clock(), parse_budget(budget)
    candidates = load_portfolio(None if portfolio is None else Path(portfolio))
    folder = Path(results) / name
    # Another manifest's name is refused before any time is spent.
    SearchState.open(folder)
    with (
        Runner(results, Placement(nproc=1), warm=True) as runner,
        Arguments(Path(results)) as saved,
    ):
        reserved = {BEST, TEACHER, STUDENT} if fast else {BEST}
        for clash in reserved.intersection(candidates.candidates):
            raise InputError(f'{portfolio}: `auto` needs the name "{clash}". Rename the candidate.')
        taken = {*reserved, *candidates.candidates}
        given = given_models(models, lexicon_table(lexicon, saved), taken, folder)
        table, unlabelled = locate_data(saved.splits(data), options, needs_train=not given)
        if files := saved.files(corrections, "corrections"):
            table["corrections"] = [str(file.resolve()) for file in files]
        table |= {"partial": True} if partial else {}
        manifest = GrowingManifest(runner, name, given, clock, fast)
        search = Search(manifest, candidates)
        search.read(table, unlabelled)
        runner.start()
        with clock.stopped():
            runner.enter_context(runner.store.lock(digest(["auto", name]), name, runner.stop))
        search.spend(seconds)
        found, headline = manifest.final_results(), manifest.state.headline
    from runexp.reporting.tables import tabulate, with_costs

    assert headline is not None
    sample = folder / SAMPLE if headline.f1 is None and (folder / SAMPLE).exists() else None
    rows = with_costs(tabulate(found), found)
    return AutoResult(rows, folder / BEST, folder / MANIFEST, headline, sample)
