"""The commands for manifests: `auto`, `run`, `plan`, `init`, `clean` and `doctor`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from runexp.cli.files import reading_flags
from runexp.errors import RunError

Manifests = Annotated[list[Path], typer.Argument(metavar="MANIFEST", help="TOML manifests.")]
Data = Annotated[
    str | None,
    typer.Option(metavar="DIR|NAME", help="A folder, or a known corpus such as ncap."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change any dotted key. It may be repeated."),
]
Only = Annotated[
    str | None, typer.Option(metavar="STEP", help="Just this step, and those that it needs.")
]
Limit = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Keep N records of each split, for a trial.")
]
Processes = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Processes to train in. Default: one a GPU, or one."),
]
Results = Annotated[Path, typer.Option(metavar="DIR", help="Where results land.")]
Jobs = Annotated[
    int, typer.Option(metavar="N", min=1, help="Independent steps to run side by side.")
]
Nodes = Annotated[int, typer.Option(metavar="N", min=1, help="Machines that run this command.")]
NodeRank = Annotated[int, typer.Option(metavar="N", min=0, help="This machine's number, from 0.")]
Endpoint = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where the machines meet, on machine 0.")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="cpu|cuda|mps", help="Where to train. Default: any NVIDIA GPU."),
]


@reading_flags
def auto(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A labelled file, a folder or a known corpus.")
    ],
    budget: Annotated[
        str, typer.Option(metavar="TIME", help="Such as 90s, 10m or 2h. Downloads do not count.")
    ] = "10m",
    results: Results = Path("results"),
    name: Annotated[str, typer.Option(help="The folder of this search, in the results.")] = "auto",
    portfolio: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own list of what to try.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL|FILE",
            help="A model that you have, or a TOML file of [models]. It may be repeated.",
        ),
    ] = None,
    corrections: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Labels to lay over the data. It may be repeated."),
    ] = None,
    *,
    options: Any,
) -> None:
    """Train the best model that fits in a budget of time, with nothing to set."""
    from runexp.automl import search

    result = search.auto(
        data,
        budget=budget,
        results=results,
        name=name,
        portfolio=portfolio,
        options=options,
        models=models or (),
        corrections=corrections or (),
    )
    _print_table(result.table.drop(columns="settings", errors="ignore"), results)
    model, manifest, folder = (shlex.quote(str(p)) for p in (result.path, result.manifest, results))
    print(
        f"\nThe best model is {result.path}. To use it, to ship it, or to edit and run it again:\n",
        f'runexp predict {model} --text "..."',
        f"runexp predict {model} FILE -o predictions.jsonl",
        f"runexp export {model} -o shipped",
        f"runexp {manifest} --results {folder}",
        sep="\n    ",
    )


def run(
    manifests: Manifests,
    data: Data = None,
    overrides: Overrides = None,
    only: Only = None,
    limit: Limit = None,
    nproc: Processes = None,
    results: Results = Path("results"),
    jobs: Jobs = 1,
    nnodes: Nodes = 1,
    node_rank: NodeRank = 0,
    rdzv_endpoint: Endpoint = None,
    device: Device = None,
) -> None:
    """Run the steps that have no result yet, and print the results table."""
    from runexp.pipeline import runner

    try:
        table = runner.run(
            manifests,
            data=data,
            overrides=overrides or (),
            only=only,
            limit=limit,
            nproc=nproc,
            results=results,
            jobs=jobs,
            nnodes=nnodes,
            node_rank=node_rank,
            rdzv_endpoint=rdzv_endpoint,
            device=device,
        )
    except RunError as error:
        if error.table is not None:
            _print_table(error.table, results)
        raise
    _print_table(table, results)


def _print_table(table: Any, results: Path) -> None:
    from runexp.reporting.terminal import fitted

    if table.empty:
        print(f"No step has span scores to show. The results are in {results}.")
    else:
        print(fitted(table), end="")


def plan(
    manifests: Manifests,
    data: Data = None,
    overrides: Overrides = None,
    only: Only = None,
    limit: Limit = None,
    nproc: Processes = None,
    results: Results = Path("results"),
    jobs: Jobs = 1,
    nnodes: Nodes = 1,
    node_rank: NodeRank = 0,
    rdzv_endpoint: Endpoint = None,
    device: Device = None,
) -> None:
    """Say what would run, what would be reused, and why."""
    from runexp.pipeline.plan_output import describe_plan
    from runexp.pipeline.runner import Runner

    experiments = Runner(results).load(manifests, data, overrides or (), only, limit)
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
        fate = "removed" if removed else "kept"
        print(f"{fate:7}  {size / 1e6:9.1f} MB  {leftover.path}: {leftover.what}")
    if not listing:
        print("There is nothing to clean.")
    elif not delete:
        print("Nothing was removed. Add --delete, and --unfinished for what can be resumed.")


def doctor(nproc: Processes = None) -> None:
    """Report versions, devices and plugins, and try a small distributed training step."""
    from runexp.execution.doctor import diagnose

    healthy = True
    for sound, finding in diagnose(nproc):
        print(f"{'ok    ' if sound else 'FAILED'}  {finding}", flush=True)
        healthy &= sound
    raise typer.Exit(0 if healthy else 1)
