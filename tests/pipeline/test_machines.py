"""The other machines of a run wait for machine 0 only while it may still come."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import runexp
from project import wait_until
from runexp.execution.failures import first_failure
from runexp.execution.job import Placement
from runexp.pipeline import machines
from runexp.pipeline.machines import Follower, Leader
from runexp.store.entries import Store

# Machine 0, as far as the point where it has asked the others to join the step "f".
WAITING_LEADER = """
import pathlib, sys
from runexp.execution.job import Placement
from runexp.pipeline.machines import Leader
from runexp.store.entries import Store
store = Store(pathlib.Path(sys.argv[1]))
with Leader(store, Placement(1, 2, 0, sys.argv[2])) as leader, leader.computing("f"):
    store.workspace("f").clear()
    store.workspace("f").ready.touch()
    print(flush=True)
    input()
"""


@pytest.fixture
def meeting():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"nnodes": 2, "rdzv_endpoint": f"127.0.0.1:{free.getsockname()[1]}"}


@pytest.fixture
def store(real_project):
    return Store(real_project.results)


@pytest.fixture
def leader_process(store, meeting):
    line = [sys.executable, "-c", WAITING_LEADER, store.root, meeting["rdzv_endpoint"]]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


def follower(store, meeting):
    return Follower(store, Placement(node_rank=1, **meeting))


def test_a_waiting_machine_stops_when_machine_0_fails(project, store, meeting):
    with ThreadPoolExecutor() as threads:
        second = threads.submit(project.run, node_rank=1, **meeting)
        wait_until(lambda: any(store.locks.glob("in-use-*")))
        with pytest.raises(runexp.InputError):
            project.run("runs.a.epochs=many", **meeting)
        with pytest.raises(runexp.RunError, match=r"machine 0 failed or was stopped\."):
            second.result()


def test_a_machine_that_starts_after_the_failure_stops_too(project, store, meeting, monkeypatch):
    monkeypatch.setattr(machines, "RESTART_SECONDS", 0)
    with pytest.raises(runexp.InputError):
        project.run("runs.a.epochs=many", **meeting)
    with pytest.raises(runexp.RunError, match="before this machine could join"):
        project.run(node_rank=1, **meeting)
    # It has reported that failure, so next time it waits for a new machine 0.
    again = follower(store, meeting)
    assert [again.poll("f"), again.poll("f")] == [False, False]


def test_a_machine_0_that_never_starts_is_given_up(project, meeting, monkeypatch):
    monkeypatch.setattr(machines, "START_SECONDS", 0)
    with pytest.raises(runexp.RunError, match="machine 0 has not been seen"):
        project.run(node_rank=1, **meeting)


def test_a_machine_0_that_runs_is_waited_for_however_long(store, meeting, monkeypatch):
    monkeypatch.setattr(machines, "START_SECONDS", -1)
    monkeypatch.setattr(machines, "RESTART_SECONDS", -1)
    with Leader(store, Placement(**meeting)):
        assert follower(store, meeting).poll("f") is False


def test_a_killed_machine_0_is_noticed(store, meeting, leader_process, monkeypatch):
    second = follower(store, meeting)
    assert second.poll("f")
    with pytest.raises(runexp.RunError, match="machine 0 was killed"), second.watching("f"):
        leader_process.kill()
        # This report is what ends the ranks that are waiting to meet machine 0's.
        wait_until(lambda: first_failure(store.workspace("f")))
        raise runexp.RunError("rank 1 lost its peer")
    with pytest.raises(runexp.RunError, match="machine 0 was killed"):
        second.poll("f")
    monkeypatch.setattr(machines, "RESTART_SECONDS", -1)
    with pytest.raises(runexp.RunError, match="before this machine could join"):
        follower(store, meeting).poll("f")


def test_what_a_killed_run_left_does_not_mislead_the_next(store, meeting, leader_process):
    leader_process.kill()
    leader_process.wait()
    second, ready = follower(store, meeting), store.workspace("f").ready
    assert ready.exists() and not second.poll("f")
    with Leader(store, Placement(**meeting)) as leader:
        assert not second.poll("f")
        with leader.computing("f"):
            assert not second.poll("f")
            ready.touch()
            assert second.poll("f")


def test_one_failed_step_leaves_the_others_waiting(store, meeting):
    with Leader(store, Placement(**meeting)) as leader:
        with suppress(ZeroDivisionError), leader.computing("f"):
            raise ZeroDivisionError
        second = follower(store, meeting)
        assert not second.poll("g")
        with pytest.raises(runexp.RunError, match="machine 0 failed"):
            second.poll("f")


def test_a_second_machine_0_is_refused(project, meeting, leader_process):
    with pytest.raises(runexp.InputError, match="its own --node-rank"):
        project.run(**meeting)
