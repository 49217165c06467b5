"""Making sure that no process outlives its run. It needs no torch."""

import os
import threading
import time

from runexp.training.job import Workspace

# The exit status of a process that ended because of another.
ABANDONED = 75


def end_with_parent() -> None:
    """The pipeline holds our standard input open, so its end means that the pipeline is gone."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        os._exit(ABANDONED)

    threading.Thread(target=watch, daemon=True).start()


def end_with_peers(workspace: Workspace) -> None:
    """End when any rank reports a failure. NCCL, on another machine, would wait for minutes."""

    def watch() -> None:
        while not any(workspace.launch.glob("*.failure")):
            time.sleep(1)
        # Time for this rank's own report and traceback, if it is the one that failed.
        time.sleep(2)
        os._exit(ABANDONED)

    threading.Thread(target=watch, daemon=True).start()
