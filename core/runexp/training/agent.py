"""Starts the ranks through torch's elastic launcher: `python -m runexp.training.agent ...`."""

import logging
import os
import socket
import sys
import traceback
from pathlib import Path

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from runexp.errors import InputError
from runexp.training.failures import report_exception, report_exit
from runexp.training.job import Workspace


def launch(workspace: Workspace, nproc: int | None) -> None:
    gpus = torch.cuda.device_count()
    nproc = nproc or gpus or 1
    if 0 < gpus < nproc:
        raise InputError(
            f"--nproc is {nproc}, but only {gpus} GPUs are visible. Lower it, or set "
            "CUDA_VISIBLE_DEVICES to nothing to train on the CPU."
        )
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // nproc)))
    # Without these, glibc hands each large tensor's pages back and faults them in again.
    os.environ.setdefault("MALLOC_MMAP_MAX_", "0")
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))
    # torch's TCP store listens on every interface, so on one machine files take its place.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    for loopback in {name for _, name in socket.if_nameindex()} & {"lo", "lo0"}:
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=nproc,
        run_id=workspace.root.name,
        rdzv_backend="c10d",
        rdzv_endpoint=str(workspace.launch / "agents"),
        rdzv_configs={"store_type": "file"},
        local_addr="127.0.0.1",
        max_restarts=0,
        logs_specs=DefaultLogsSpecs(log_dir=str(workspace.launch / "elastic")),
    )
    elastic_launch(config, sys.executable)(
        "-P", "-m", "runexp.training.worker", str(workspace.root)
    )


def main(workspace: Workspace, nproc: int | None) -> int:
    file = logging.FileHandler(workspace.logs / "launcher.log", encoding="utf-8")
    for name in ("", *logging.root.manager.loggerDict):
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True
    logging.root.addHandler(file)
    try:
        launch(workspace, nproc)
    except ChildFailedError as failed:
        for rank, failure in failed.failures.items():
            # SIGTERM is how the launcher itself stops the ranks that outlive the first to fail.
            if failure.exitcode != -15 or len(failed.failures) == 1:
                report_exit(workspace, rank, failure.exitcode)
        return 1
    except Exception as error:  # Reported to the pipeline, which words it for the user.
        logging.error(traceback.format_exc())
        report_exception(workspace, None, error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(Workspace(Path(sys.argv[1])), int(sys.argv[2]) or None))
