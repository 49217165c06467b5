import os
import random
import signal
import time

import pytest
import torch

import runexp
import tiny
from project import LSTM, PLUGINS, distance, wait_until
from runexp.training.loop import Loop

# `RUNEXP_KILLS=20` gives the long form of the first test.
KILLS = int(os.environ.get("RUNEXP_KILLS", 2))
STRATEGIES = 'strategies = ["fgm", { name = "swa", start = 0.2, every = 3 }, FAULT]'
SLOW = STRATEGIES.replace("FAULT", '{ name = "fault", kind = "slow" }')
RUN = f"[runs.a]\n{LSTM}\n{SLOW}\nepochs = 4\ncheckpoint_steps = 2"
posix = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")


def outcome(project):
    digest = project.read("run.json")["output"]
    return digest, project.read("run.json")["history"], project.read("metrics.json")


def uninterrupted(project, request, nproc=1):
    if nproc == 1:
        request.getfixturevalue("launches")
    results, project.results = project.results, project.root / "whole"
    project.run(nproc=nproc)
    expected = project.weights(), outcome(project)
    project.results = results
    return expected


@pytest.mark.parametrize("nproc", [1, 2])
def test_a_run_killed_at_random_moments_ends_with_the_same_bits(real_project, request, nproc):
    steps = RUN.replace("epochs = 4", f"epochs = {2 + KILLS}").replace("steps = 2", "steps = 1")
    project, source = real_project.write(steps, top=PLUGINS), random.Random(nproc)
    weights, expected = uninterrupted(project, request, nproc)
    for _ in range(KILLS):
        before = project.checkpoints()
        process = project.start("mine.toml", "--nproc", nproc)
        wait_until(lambda before=before: project.checkpoints()[-1:] != before[-1:])
        time.sleep(source.uniform(0, 0.3))
        # Either the command alone, whose workers must then follow, or any one of its processes.
        source.choice([process, source.choice(project.processes())]).kill()
        process.communicate()
        assert process.returncode != 0
        wait_until(lambda: not project.processes(), 30)
    done = project.command("mine.toml", "--nproc", nproc)
    assert "resuming after step" in done.stderr
    assert all(torch.equal(tensor, weights[name]) for name, tensor in project.weights().items())
    assert outcome(project) == expected and not project.checkpoints()


@posix
def test_signals_write_a_checkpoint_and_any_number_of_processes_resumes(real_project, request):
    still = RUN.replace("checkpoint_steps = 2", "head.dropout = 0").replace(
        " }", ", dropout = 0 }", 1
    )
    project, stamp = real_project.write(still, top=PLUGINS), real_project.root / "stamp"
    weights, _ = uninterrupted(project, request)
    first = project.start("mine.toml", "--nproc", 2, env=os.environ | {"FAULT_STAMP": str(stamp)})
    wait_until(stamp.exists)
    sockets = [s for p in project.processes() for s in p.net_connections() if s.status == "LISTEN"]
    assert {socket.laddr.ip for socket in sockets} <= {"127.0.0.1", "::1"}
    first.send_signal(signal.SIGINT)
    assert "stopped, with a checkpoint" in first.communicate()[1] and first.returncode == 130
    assert "would resume" in project.command("plan", "mine.toml").stdout

    # As a scheduler does it: to every process at once.
    second = project.start("mine.toml")
    next(line for line in second.stderr if "resuming after step" in line)
    for process in (second, *project.processes()):
        process.terminate()
    second.communicate()
    assert second.returncode == 143 and len(project.checkpoints()) == 2 and not project.processes()

    assert project.command("mine.toml").returncode == 0
    assert distance(project.weights(), weights) < 1e-3


@pytest.fixture
def interrupted(project, monkeypatch):
    """A transformer run that failed in its eighth step, and how it would have ended."""
    steps = f"[runs.a]\n{STRATEGIES.replace(', FAULT', '')}\ncheckpoint_steps = 3"
    project.write(steps).run()
    expected, project.results = outcome(project), project.root / "again"
    step = Loop.step

    def failing(loop, *arguments):
        if loop.state.step == 7:
            raise runexp.RunError("power cut")
        return step(loop, *arguments)

    with monkeypatch.context() as patch, pytest.raises(runexp.RunError, match="power cut"):
        patch.setattr(Loop, "step", failing)
        project.run()
    return expected


@pytest.mark.parametrize(("damaged", "step"), [(0, 6), (1, 3), (2, None)])
def test_a_damaged_checkpoint_falls_back(project, interrupted, caplog, damaged, step):
    for file in project.checkpoints()[::-1][:damaged]:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    caplog.clear()
    project.run()
    assert caplog.text.count("is damaged") == damaged and outcome(project) == interrupted
    assert f"resuming after step {step}" in caplog.text if step else "resuming" not in caplog.text


@pytest.mark.parametrize("change", ["runs.a.warmup=0.1", "data.train=corpus/dev.jsonl"])
def test_changed_settings_or_data_never_resume(project, interrupted, caplog, monkeypatch, change):
    monkeypatch.chdir(project.root)
    project.run(change)
    assert "resuming" not in caplog.text and len(project.checkpoints()) == 2


def test_checkpoints_come_by_time_too(project, monkeypatch):
    saved = []
    monkeypatch.setattr("runexp.training.loop.monotonic", iter(range(0, 10**6, 25)).__next__)
    monkeypatch.setattr(
        "runexp.training.checkpoints.Checkpoints.save", lambda _, step, state: saved.append(step)
    )
    project.run("runs.a.checkpoint_minutes=2")
    assert saved == [5, 10]


def test_clean_lists_first_and_spares_what_is_shown_or_resumable(project, interrupted, cli):
    for steps in (1, 2, 3):
        project.run(f"runs.a.steps={steps}")
    shown = runexp.results(project.results)
    assert cli("clean", project.results)[1].count("kept") == 3
    removal = cli("clean", project.results, "--delete")[1]
    assert removal.count("removed") == removal.count("superseded result of mine/a") == 2
    assert "can be resumed" in removal and project.checkpoints()
    cli("clean", project.results, "--delete", "--unfinished")
    assert "nothing to clean" in cli("clean", project.results)[1]
    assert project.run("runs.a.steps=3").equals(shown)


def test_checkpoints_are_stale_once_their_manifest_has_finished_otherwise(
    project, interrupted, cli
):
    project.write("[runs.a]\nsteps = 1").run()
    assert "stale checkpoints" in cli("clean", project.results, "--delete")[1]
    assert not project.checkpoints()


def test_a_run_on_other_data_leaves_checkpoints_resumable(project, interrupted, cli):
    project.write("[runs.a]\nsteps = 1").run(data=tiny.save_corpus(project.root / "other", train=9))
    assert "can be resumed" in cli("clean", project.results, "--delete")[1]
