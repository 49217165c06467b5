"""Steps on several processes, machines and invocations."""

import socket
from pathlib import Path

import psutil
import pytest

import runexp
import tiny
from project import FILES, LSTM, PLUGINS, distance, wait_until
from runexp.execution.interruption import Interruption
from runexp.execution.job import Job, Placement, Workspace
from runexp.execution.launcher import take_devices
from runexp.execution.local import local_executor


def test_a_rank_with_no_records_changes_nothing(real_project, request):
    quick = "learning_rate = 5e-2\nhead_learning_rate = 5e-2"
    project = real_project.write(f"[runs.a]\n{LSTM}\n{quick}\nbatch_size = 2\nepochs = 8")
    tiny.save_corpus(project.corpus, train=5, dev=1)
    two, scores = project.watch("'fgm'", nproc=2), project.read("metrics.json")
    request.getfixturevalue("launches")
    one = project.watch("'fgm'")
    assert project.read("metrics.json") == scores and scores["test"]["correct"]
    assert len(two) == 24 and distance(two[2]["gradients"], one[2]["gradients"]) < 1e-4


def test_two_agents_on_loopback_equal_two_processes(real_project):
    project = real_project.write(f'[runs.a]\n{LSTM}\n[ensembles.v]\nmembers = ["a"]')
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ("--nnodes", 2, "--rdzv-endpoint", f"127.0.0.1:{free.getsockname()[1]}")
    machines = [project.start("mine.toml", *meeting, "--node-rank", rank) for rank in (1, 0)]
    (first, errors), (second, more) = (machine.communicate(timeout=200) for machine in machines)
    assert [machine.returncode for machine in machines] == [0, 0], errors + more
    spread = project.read("run.json")
    assert first == second and spread["hardware"]["processes"] == 2
    project.results = project.root / "local"
    project.run(nproc=2)
    assert project.read("run.json")["output"] == spread["output"]


def test_two_invocations_train_each_step_once_and_jobs_run_side_by_side(real_project):
    slow = f'{LSTM}\nepochs = 8\nstrategies = [{{ name = "fault", kind = "slow" }}]'
    project = real_project.write(f"[runs.a]\n{slow}\n[runs.b]\nseed = 1\n{slow}", top=PLUGINS)
    both = [project.start("mine.toml", "--jobs", 2) for _ in range(2)]
    wait_until(lambda: len(list(project.results.glob(".store/*/launch/ranks"))) == 2)
    refusal = project.command("clean", "--delete")
    assert refusal.returncode == 1 and "another runexp is using" in refusal.stderr
    (first, notes), (second, more) = (process.communicate() for process in both)
    assert [process.returncode for process in both] == [0, 0] and first == second
    assert [(notes + more).count(f"{step}: epoch 8:") for step in "ab"] == [1, 1]
    assert list(runexp.results(project.results).step) == ["a", "b"]


def test_jobs_get_separate_devices(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5,3,1")
    own = {"OMP_NUM_THREADS": "4", "CUDA_VISIBLE_DEVICES": "3,1"}
    assert take_devices(Placement(jobs=2, slot=1), gpus=4, threads=16) == (2, own)
    assert take_devices(Placement(), gpus=4, threads=16)[0] == 4
    assert take_devices(Placement(jobs=2), gpus=0, threads=8) == (1, {"OMP_NUM_THREADS": "4"})
    with pytest.raises(runexp.InputError, match="4 visible GPUs"):
        take_devices(Placement(nproc=3, jobs=2), gpus=4, threads=16)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nnodes": 2}, "--rdzv-endpoint"),
        ({"node_rank": 1}, "--node-rank is 1"),
        ({"nnodes": 2, "rdzv_endpoint": "127.0.0.1:1", "jobs": 2}, "--jobs"),
        ({"nproc": 0}, "--nproc"),
    ],
)
def test_placements_that_cannot_work_are_refused(project, options, words):
    with pytest.raises(runexp.InputError, match=words):
        project.run(**options)


def test_doctor_really_reduces_and_reports_a_broken_plugin(cli, tmp_path, monkeypatch):
    info = tmp_path / "broken-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[runexp]\nheads = no_such_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    status, report, _ = cli("doctor", "--nproc", 2)
    assert "gave the right gradient (gloo, in a world of 2)" in report and "torch 2." in report
    assert status == 1 and "FAILED  broken:heads failed to load" in report


def test_steps_share_a_process_unless_a_plugin_could_leave_state_in_it(tmp_path):
    with local_executor(tmp_path) as executor:
        pids = []
        for number, files in enumerate([[], [], FILES, []]):
            workspace = Workspace(tmp_path / str(number))
            workspace.lay_out(
                Job("", "a", "runexp.execution.doctor:examine", plugin_files=files), {}
            )
            pids.append(executor.launcher(0).pid)
            executor.run(workspace, Placement(), Interruption())
            if not files:
                # It may still be closing the file by which it says that it has finished.
                held = {Path(file.path) for file in psutil.Process(pids[-1]).open_files()}
                assert not [f for f in held - {workspace.finished} if workspace.root in f.parents]
    assert pids[0] == pids[1] == pids[2] != pids[3] and not psutil.pid_exists(pids[3])
