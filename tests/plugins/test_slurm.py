"""The Slurm executor, on submitit's local executor. RUNEXP_SLURM=1 uses this machine's Slurm."""

import json
import os
import signal
from pathlib import Path

import pytest

import runexp
from project import LSTM, PLUGINS, wait_until
from runexp.execution.job import Workspace
from runexp_plugins.executors import SlurmOptions, slurm

IS_REAL = bool(os.environ.get("RUNEXP_SLURM"))
EXECUTOR = f'executor = {{ name = "slurm", cpus = 1, jobs = 2, local = {json.dumps(not IS_REAL)} }}'
SLOW = f'[runs.a]\n{LSTM}\ncheckpoint_steps = 1\nstrategies = [{{ name = "fault", kind = "slow" }}]'


def outputs(project):
    files = sorted(project.results.glob("mine/*/run.json"))
    return {file.parent.name: json.loads(file.read_bytes())["output"] for file in files}


def test_folds_run_side_by_side_and_one_that_is_cut_off_resumes(real_project, request):
    project = real_project.write(f"{SLOW}\nfolds = 3\nepochs = 3", top=f"{PLUGINS}\n{EXECUTOR}")
    command, hit = project.start("mine.toml"), set()

    def training():
        return {file.parents[1].name for file in project.checkpoints()} - hit

    # A kill, and then the warning that comes before a time limit.
    for number in (signal.SIGKILL, signal.SIGUSR2):
        wait_until(training)
        hit.add(victim := min(training()))
        [launcher] = [
            p for p in project.processes() if victim in p.cmdline()[-2] and "-P" in p.cmdline()
        ]
        (launcher if number == signal.SIGKILL else launcher.parent()).send_signal(number)
    notes = command.communicate(timeout=400)[1]
    assert command.returncode == 0, notes
    assert notes.count("is requeued") == notes.count("resuming after step") == 2
    assert notes.index("a-fold2: submitted as job") < notes.index("epoch 3")
    sent, project.results = outputs(project), project.root / "local"
    request.getfixturevalue("launches")
    project.run("executor=local")
    assert outputs(project) == sent and len(sent) == 4


def test_a_failure_names_the_job_and_its_log(real_project):
    steps = SLOW.replace("slow", "raise")
    with pytest.raises(
        runexp.RunError, match=r"job \d+ failed: ZeroDivision.*\nIts log: "
    ) as error:
        real_project.write(steps, top=f"{PLUGINS}\n{EXECUTOR}").run()
    assert Path(str(error.value).splitlines()[1].removeprefix("Its log: ")).is_file()


def test_ctrl_c_ends_the_jobs(real_project):
    project = real_project.write(f"{SLOW}\nepochs = 999", top=f"{PLUGINS}\n{EXECUTOR}")
    command = project.start("mine.toml")
    wait_until(project.processes)
    command.send_signal(signal.SIGINT)
    command.communicate(timeout=60)
    assert command.returncode == 130
    wait_until(lambda: not project.processes(), 60)


def test_the_job_of_a_killed_command_gives_way_to_the_next(real_project):
    project = real_project.write(f"{SLOW}\nepochs = 999", top=f"{PLUGINS}\n{EXECUTOR}")
    with project.start("mine.toml") as command:
        wait_until(project.checkpoints)
        command.kill()
    assert project.processes()
    Workspace(project.checkpoints()[0].parents[1]).clear()
    wait_until(lambda: not project.processes(), 30)


def test_a_machine_without_slurm_says_so(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(runexp.InputError, match="executor: there is no sbatch"):
        project.run("executor=slurm")


def test_the_options_reach_sbatch_and_its_refusal_is_shown(project, monkeypatch, tmp_path):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text('#!/bin/sh\ncat "$1" >&2\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    table = 'name = "slurm", partition = "gpu", gpus = 2, minutes = 30, sbatch = { qos = "low" }'
    with pytest.raises(runexp.InputError, match="Slurm refused the job") as refusal:
        project.run(f"executor={{ {table} }}")
    flags = ("partition=gpu", "gpus-per-node=2", "time=30", "cpus-per-task=4", "qos=low")
    assert all(f"#SBATCH --{flag}" in str(refusal.value) for flag in flags)


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands. Each prints NAME.out, and writes NAME.args and NAME.env."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("sbatch", "srun", "squeue", "scancel"):
        (folder / name).write_text('#!/bin/sh\necho "$@" >"$0.args"\nenv >"$0.env"\ncat "$0.out"\n')
        (folder / name).chmod(0o755)
        (folder / f"{name}.out").write_text("Submitted batch job 7\n" * (name == "sbatch"))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "QUEUE_SECONDS", 0)
    monkeypatch.setattr(slurm, "RESULT_SECONDS", 0)
    return folder


def submit(folder, **options):
    return slurm.Slurm(SlurmOptions(**options)).submit(["true"], "a", folder / "jobs")


def test_a_whole_node_runs_one_task(commands):
    submit(commands, memory_gb=8, sbatch={"exclusive": True})
    lines = (commands / "jobs/7_submission.sh").read_text().splitlines()
    [srun] = [line.split() for line in lines if line.startswith("srun")]
    assert {"--ntasks=1", "--cpus-per-task=4"} <= set(srun)
    assert {"#SBATCH --ntasks-per-node=1", "#SBATCH --mem=8GB"} <= set(lines)


def test_a_job_is_followed_and_cancelled_on_the_cluster_that_took_it(commands):
    (commands / "sbatch.out").write_text("Submitted batch job 7 on cluster west\n")
    job = submit(commands, sbatch={"clusters": "east,west"})
    (commands / "squeue.out").write_text("CLUSTER: west\n7\n")
    assert job.poll() is None
    (commands / "squeue.out").write_text("CLUSTER: west\n")
    assert job.poll() == -signal.SIGKILL
    job.cancel()
    for name in ("squeue", "scancel"):
        assert "--clusters=west" in (commands / f"{name}.args").read_text().split()


def test_an_enclosing_job_and_default_filters_do_not_reach_slurm(commands, monkeypatch):
    hidden = {"SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SRUN_CPUS_PER_TASK", "SQUEUE_PARTITION"}
    kept = {"SLURM_CONF", "SBATCH_ACCOUNT"}
    for name in hidden | kept:
        monkeypatch.setenv(name, "1")
    job = submit(commands)
    job.poll()
    job.cancel()
    for name in ("sbatch", "squeue", "scancel"):
        lines = (commands / f"{name}.env").read_text().splitlines()
        assert {line.partition("=")[0] for line in lines} & (hidden | kept) == kept
    assert hidden <= set(os.environ)
