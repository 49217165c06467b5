"""The kinds of job that a worker carries out."""

from pathlib import Path

import torch

from runexp.atomic import write_json
from runexp.data.native import write_native
from runexp.errors import InputError, RunError
from runexp.training.assembly import train, unpack
from runexp.training.failures import describe
from runexp.training.job import Workspace
from runexp.training.progress import Meter
from runexp.training.replica import Replica
from runexp.training.world import Stopped, World


def carry_out(workspace: Workspace, world: World, meter: Meter) -> None:
    steps = {"pretrain": train, "runs": train, "exports": _export}
    kinds = {**steps, "rehearsal": _rehearse, "doctor": _examine}
    try:
        kinds[workspace.read_job().section](workspace, world, meter)
    except Stopped:
        workspace.stopped.touch()


def _export(workspace: Workspace, world: World, meter: Meter) -> None:
    from runexp.inference.export import export_model

    settings, splits, upstream, registry = unpack(workspace)
    exported = export_model(
        upstream[settings.model],
        workspace.output / "model",
        registry,
        splits,
        workspace.read_job().corpus,
        int8=settings.int8,
        max_f1_loss=settings.max_f1_loss,
    )
    for split, predicted in exported.predictions.items():
        write_native(predicted, workspace.output / "predictions" / f"{split}.jsonl")
    metrics = {split: score for split, score in exported.metrics.items() if split != "train"}
    write_json(workspace.output / "metrics.json", metrics)
    write_json(workspace.report, {"export": exported.comparison, "hardware": world.describe()})


def _rehearse(workspace: Workspace, world: World, meter: Meter) -> None:
    """Carry out several small jobs in one process, which then starts only once."""
    for root, place in workspace.read_job().settings.items():
        part = Workspace(Path(root))
        try:
            carry_out(part, world, meter)
        except Exception as error:
            kind = InputError if isinstance(error, InputError) else RunError
            raise kind(f"{place}: {describe(error, workspace)}") from error
        if part.stopped.exists():
            raise Stopped
    write_json(workspace.report, {})


def _examine(workspace: Workspace, world: World, meter: Meter) -> None:
    """A forward pass, a backward pass and a reduction, whose answer is known."""
    layer = torch.nn.Linear(4, 1, device=world.device)
    replica = Replica(layer)
    with replica.local():
        layer(torch.full((1, 4), world.rank + 1.0, device=world.device)).sum().backward()
    replica.reduce()
    found, expected = replica.gradients[0].flatten().tolist(), world.size * (world.size + 1) / 2
    if found != [expected] * 4:
        raise RunError(f"the reduced gradient is {found}, and each value should be {expected}.")
    devices = world.collect([world.describe()["device"]])
    if world.leads:
        cuda = torch.version.cuda or "none"
        write_json(workspace.report, {**world.describe(), "devices": devices, "cuda": cuda})
