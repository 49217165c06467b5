"""What Windows would show, without it."""

import json
import subprocess
import sys

from runexp.execution.job import Job, Placement, Workspace
from runexp.execution.local import job_line

# The launcher, with the standard streams of a Windows console and a gloo that cannot start.
LAUNCHER = """
import io, os, sys
from runexp.execution import launcher

class Console(io.FileIO):
    def write(self, content):
        if not os.path.sameopenfile(self.fileno(), console):
            raise OSError(6, "The handle is invalid")
        return super().write(content)

def work(worker):
    print("printed 青川")
    print("warned", file=sys.stderr)
    return {"sum": worker.world.add([2]), "backend": worker.world.describe()["backend"]}

console = os.dup(1)
sys.stdout, sys.stderr = (
    io.TextIOWrapper(Console(number, "w", closefd=False), write_through=True) for number in (1, 2)
)
import torch.distributed
torch.distributed.init_process_group = None
sys.exit(launcher.main([]))
"""


def test_one_process_needs_no_gloo_and_can_print_after_leaving_the_console(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.lay_out(Job("", "a", "__main__:work"), {})
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER],
        input=job_line(workspace, Placement()).encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    log = workspace.log(0).read_text(encoding="utf-8")
    assert done.returncode == 0, log
    assert log.splitlines()[-2:] == ["printed 青川", "warned"]
    assert json.loads(workspace.report.read_bytes()) == {"sum": [2], "backend": None}
