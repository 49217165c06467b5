"""The commands for manifests: `auto`, `run`, `plan`, `init`, `clean` and `doctor`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import runexp
from runexp.cli.flags import ReadingFlags, keywords
from runexp.errors import RunError

Processes = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Processes to train in. Default: one a GPU, or one."),
]
Results = Annotated[Path, typer.Option(metavar="DIR", help="Where results land.")]
Manifests = Annotated[list[Path], typer.Argument(metavar="MANIFEST", help="TOML manifests.")]


@dataclass
class RunFlags:
    """The keywords of `runexp.run`. `plan` takes them all, so one command line serves for both."""

    data: Annotated[str | None, typer.Option(metavar="DIR|NAME")] = None
    """A folder, or a known corpus such as ncap."""
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None
    """Change any dotted key. It may be repeated."""
    only: Annotated[str | None, typer.Option(metavar="STEP")] = None
    """Just this step, and those that it needs."""
    limit: Annotated[int | None, typer.Option(metavar="N", min=1)] = None
    """Keep N records of each split, for a trial."""
    nproc: Processes = None
    results: Results = Path("results")
    jobs: Annotated[int, typer.Option(metavar="N", min=1)] = 1
    """Independent steps to run side by side."""
    nnodes: Annotated[int, typer.Option(metavar="N", min=1)] = 1
    """Machines that run this command."""
    node_rank: Annotated[int, typer.Option(metavar="N", min=0)] = 0
    """This machine's number, from 0."""
    rdzv_endpoint: Annotated[str | None, typer.Option(metavar="HOST:PORT")] = None
    """Where the machines meet, on machine 0."""
    device: Annotated[str | None, typer.Option(metavar="cpu|cuda|mps")] = None
    """Where to train. Default: any NVIDIA GPU."""


@dataclass
class AutoFlags:
    budget: Annotated[str, typer.Option(metavar="TIME")] = "10m"
    """Such as 90s, 10m or 2h. Downloads do not count."""
    results: Results = Path("results")
    name: str = "auto"
    """The folder of this search, in the results."""
    portfolio: Annotated[Path | None, typer.Option(metavar="FILE")] = None
    """Your own list of what to try."""
    models: Annotated[list[str] | None, typer.Option("--model", metavar="MODEL|FILE")] = None
    """A model that you have, or a TOML file of [models]. It may be repeated."""
    lexicon: Annotated[list[str] | None, typer.Option(metavar="[LABEL=]FILE")] = None
    """A list of one label's names, or a table of `label` and `name`. It may be repeated."""
    corrections: Annotated[list[Path] | None, typer.Option(metavar="FILE")] = None
    """Labels to lay over the data. It may be repeated."""
    partial: Annotated[bool, typer.Option("--partial")] = False
    """The given spans are right, and others may be missing."""
    fast: Annotated[bool, typer.Option("--fast")] = False
    """Teach a small model that is many times faster, and export it."""


def auto(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, a folder or a known corpus.")
    ],
    flags: AutoFlags,
    options: ReadingFlags,
) -> None:
    """Train the best model that fits in a budget of time, with nothing to set."""
    result = runexp.auto(data, options=options, **keywords(flags))
    _print_table(result.table.drop(columns="settings", errors="ignore"), flags.results)
    paths = result.path, result.manifest, flags.results
    model, manifest, folder = (shlex.quote(str(path)) for path in paths)
    print(
        f"\nThe best model is {result.path}. {result.headline}\n"
        "To use it, to ship it, or to edit and run it again:\n",
        f'runexp predict {model} --text "..."',
        f"runexp predict {model} FILE -o predictions.jsonl",
        f"runexp serve {model}" if flags.fast else f"runexp export {model} -o shipped",
        f"runexp {manifest} --results {folder}",
        sep="\n    ",
    )
    if result.sample:
        print(
            f"\nFor a true score, correct the rows of {result.sample}, mark each with an x under "
            f'"reviewed", and run this command again with --corrections '
            f"{shlex.quote(str(result.sample))}"
        )


def run(manifests: Manifests, flags: RunFlags) -> None:
    """Run the steps that have no result yet, and print the results table."""
    try:
        table = runexp.run(manifests, **keywords(flags))
    except RunError as error:
        if error.table is not None:
            _print_table(error.table, flags.results)
        raise
    _print_table(table, flags.results)


def _print_table(table: Any, results: Path) -> None:
    from runexp.reporting.terminal import fit_to_terminal

    if table.empty:
        print(f"No step has span scores to show. The results are in {results}.")
    else:
        print(fit_to_terminal(table), end="")


def plan(manifests: Manifests, flags: RunFlags) -> None:
    """Say what would run, what would be reused, and why."""
    from runexp.pipeline.plan_output import describe_plan
    from runexp.pipeline.runner import Runner

    runner, overrides = Runner(flags.results), flags.overrides or ()
    experiments = runner.load(manifests, flags.data, overrides, flags.only, flags.limit)
    print("\n\n".join(map(describe_plan, experiments)))


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write the shipped manifests to DIR/experiments."""
    from runexp.manifest.shipped import write_manifests

    print(*write_manifests(folder), sep="\n")


def clean(
    results: Annotated[Path, typer.Argument(metavar="[RESULTS]")] = Path("results"),
    delete: Annotated[bool, typer.Option("--delete", help="Remove what is listed.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also remove checkpoints that can be resumed.")
    ] = False,
) -> None:
    """List stale checkpoints and superseded results, and on request remove them."""
    from runexp.store import cleaning

    listing = cleaning.clean(results, delete=delete, unfinished=unfinished)
    for leftover, size, removed in listing:
        status = "removed" if removed else "kept"
        print(f"{status:7}  {size / 1e6:9.1f} MB  {leftover.path}: {leftover.what}")
    if not listing:
        print("There is nothing to clean.")
    elif not delete:
        print("Nothing was removed. Add --delete, and --unfinished for what can be resumed.")


def doctor(nproc: Processes = None) -> None:
    """Report versions, devices and plugins, and try a small distributed training step."""
    from runexp.execution.doctor import diagnose

    healthy = True
    for passed, finding in diagnose(nproc):
        print(f"{'ok    ' if passed else 'FAILED'}  {finding}", flush=True)
        healthy &= passed
    raise typer.Exit(0 if healthy else 1)
