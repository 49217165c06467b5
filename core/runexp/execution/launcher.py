"""The launcher process: `python -m runexp.execution.launcher STORE [JOB TICKET]`.

It starts the ranks through torch's elastic launcher. It runs a single-rank job itself, and then
reads the next job from standard input, so that torch is imported only once.
"""

import gc
import json
import os
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, TextIO

from runexp.api.components import walk
from runexp.api.registry import installed
from runexp.errors import InputError, count
from runexp.execution.failures import (
    ABANDONED,
    end_unless_holding,
    end_with_parent,
    end_with_peers,
    report_exception,
    report_exit,
)
from runexp.execution.job import MEETING_SECONDS, Placement, Workspace
from runexp.execution.tracking import has_stuck_tracker
from runexp.execution.worker import (
    STOPPING,
    long_lived,
    redirect,
    reopen_standard_streams,
    run_rank,
)
from runexp.threads import count_threads

# How long ranks have to write a checkpoint after SIGTERM, before they are killed.
SHUTDOWN_SECONDS = 20


def take_devices(placement: Placement, gpus: int, threads: int) -> tuple[int, dict[str, str]]:
    """The number of local ranks, and the variables that restrict them to their slot's devices."""
    share = gpus // placement.jobs
    nproc = placement.nproc or share or 1
    if gpus and nproc > share:
        raise InputError(
            f"{count(placement.jobs, 'job')} of {nproc} processes need more than the "
            f"{count(gpus, 'visible GPU')}. Lower --nproc or --jobs, or set "
            "CUDA_VISIBLE_DEVICES to nothing to train on the CPU."
        )
    environment = {"OMP_NUM_THREADS": str(max(1, threads // (nproc * placement.jobs)))}
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))
        taken = visible.split(",")[placement.slot * share :][:share]
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(taken)
    return nproc, environment


def _use_loopback() -> None:
    for loopback in {name for _, name in socket.if_nameindex()} & {"lo", "lo0"}:
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback


def _rendezvous(workspace: Workspace, placement: Placement) -> dict[str, Any]:
    if placement.nnodes > 1:
        return {
            "rdzv_backend": "static",
            "rdzv_endpoint": placement.rdzv_endpoint,
            "rdzv_configs": {"rank": placement.node_rank, "timeout": MEETING_SECONDS},
        }
    # torch's TCP store listens on every interface, so on one machine files take its place.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    _use_loopback()
    return {
        "rdzv_backend": "c10d",
        "rdzv_endpoint": str(workspace.launch / "agents"),
        "rdzv_configs": {"store_type": "file"},
        "local_addr": "127.0.0.1",
    }


def _take_own_devices(placement: Placement, threads: int) -> int:
    """Restrict this process and its children to their slot, and return the number of ranks."""
    import torch

    from runexp.training.devices import has_gpu

    if placement.device in ("cpu", "mps"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    nproc, environment = take_devices(placement, torch.cuda.device_count(), threads)
    os.environ.update(environment)
    # This call must come after the update, since it fixes which GPUs the process sees.
    if not has_gpu():
        nproc, environment = take_devices(placement, 0, threads)
        os.environ.update(environment)
    return nproc


def _launch(workspace: Workspace, placement: Placement, nproc: int) -> int:
    with long_lived():
        from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
        from torch.distributed.elastic.multiprocessing.api import SignalException
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
        from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    if placement.node_rank > 0:
        # Otherwise it would wait out the rendezvous timeout for a launcher that has failed.
        end_with_peers(workspace, "raised-None.failure")
    config = LaunchConfig(
        min_nodes=placement.nnodes,
        max_nodes=placement.nnodes,
        nproc_per_node=nproc,
        run_id=workspace.root.name,
        max_restarts=0,
        shutdown_timeout=SHUTDOWN_SECONDS,
        logs_specs=DefaultLogsSpecs(str(workspace.launch / f"elastic{placement.node_rank}")),
        **_rendezvous(workspace, placement),
    )
    worker = ("-P", "-m", "runexp.execution.worker", str(workspace.root), placement.to_json())
    try:
        elastic_launch(config, sys.executable)(*worker)
    except SignalException:
        # torch forwarded the signal, and waited for the ranks' checkpoint.
        workspace.stopped.touch()
    except ChildFailedError as failed:
        # Find the root cause. These statuses may only mean that a rank lost its peer.
        secondary = (1, ABANDONED, -signal.SIGTERM)
        statuses = {rank: failure.exitcode for rank, failure in failed.failures.items()}
        rank = min(statuses, key=lambda r: (statuses[r] in secondary, statuses[r] != 1))
        if statuses[rank] not in secondary or not any(workspace.launch.glob("*.failure")):
            report_exit(workspace, rank, statuses[rank])
        return 1
    return 0


def _run_in_process(workspace: Workspace, placement: Placement, terminal: TextIO) -> None:
    import torch

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    run_rank(workspace, placement, terminal)
    for number in STOPPING:
        signal.signal(number, signal.SIG_DFL)
    # On NFS and Windows, a file that is open or mapped keeps its folder from being removed.
    sys.stdout.flush()
    for descriptor in (1, 2):
        os.dup2(terminal.fileno(), descriptor)
    gc.collect()


def _is_reusable(workspace: Workspace) -> bool:
    """False if this process holds GPU memory, ran third-party plugins or has a stuck tracker."""
    import torch

    jobs = [json.loads(file.read_bytes()) for file in workspace.root.rglob(workspace.job.name)]
    used = {value for place, value in walk(jobs) if place[-1:] == ("name",) and type(value) is str}
    others = {plugin.spec.name for plugin in installed().plugins if plugin.package != "runexp"}
    is_foreign = used & others or any(job["plugin_files"] for job in jobs)
    return not (is_foreign or torch.cuda.is_initialized() or has_stuck_tracker())


def main(given: list[str]) -> int:
    reopen_standard_streams()
    end_with_parent()
    with long_lived():
        import torch
    if given:
        submitted = Workspace(Path(json.loads(given[0])[0]))
        end_unless_holding(submitted, ticket=given.pop())
        redirect(submitted.notes, 1)
    terminal = os.fdopen(os.dup(1), "w", errors="backslashreplace")
    # torch's own count ignores a container's quota.
    threads, environment = min(torch.get_num_threads(), count_threads()), dict(os.environ)
    for line in given or sys.stdin:
        root, wanted = json.loads(line)
        workspace, placement = Workspace(Path(root)), Placement(**json.loads(wanted))
        redirect(workspace.launcher_log(placement.node_rank), 2)
        os.environ.clear()
        os.environ.update(environment)
        try:
            nproc = _take_own_devices(placement, threads)
            # Counting GPUs may have initialised CUDA. Only a new process can then be restricted.
            if nproc * placement.nnodes > 1 or (placement.jobs > 1 and torch.cuda.is_available()):
                return _launch(workspace, placement, nproc)
        except Exception as error:  # The pipeline shows the report to the user.
            report_exception(workspace, None, error)
            traceback.print_exc()
            return 1
        _run_in_process(workspace, placement, terminal)
        if given or not _is_reusable(workspace):
            break
        workspace.finished.touch()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:]))
