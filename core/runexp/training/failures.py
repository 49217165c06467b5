"""How the cause of a worker's end reaches the pipeline. It needs no torch."""

import json
import signal
import time
from dataclasses import asdict, dataclass

from runexp.atomic import write_json
from runexp.errors import InputError, RunError
from runexp.training.job import Workspace


@dataclass(frozen=True)
class Failure:
    rank: int | None
    cause: str
    wrong_input: bool = False
    # The first failure is the cause. Later ones are mostly ranks that lost their peer.
    time: float = 0.0


def _write(workspace: Workspace, name: str, failure: Failure) -> None:
    write_json(workspace.launch / f"{name}.failure", asdict(failure))


def report_exception(workspace: Workspace, rank: int | None, error: Exception) -> None:
    worded = isinstance(error, InputError | RunError)
    cause = str(error) if worded else f"{type(error).__name__}: {error}"
    _write(
        workspace,
        f"raised-{rank}",
        Failure(rank, cause, isinstance(error, InputError), time.time()),
    )


def report_exit(workspace: Workspace, rank: int, status: int) -> None:
    """Report a rank that ended without a word of its own."""
    if (workspace.launch / f"raised-{rank}.failure").exists():
        return
    cause = f"it exited with status {status}."
    if -status in signal.valid_signals():
        name = signal.Signals(-status).name
        hint = ", which often means that the machine ran out of memory" * (name == "SIGKILL")
        cause = f"it was ended by {name}{hint}."
    _write(workspace, f"ended-{rank}", Failure(rank, cause))


def first_failure(workspace: Workspace) -> Failure | None:
    reports = [Failure(**json.loads(f.read_bytes())) for f in workspace.launch.glob("*.failure")]
    return min(reports, key=lambda failure: failure.time, default=None)
