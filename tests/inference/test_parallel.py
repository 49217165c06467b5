"""Large tables are filled in several processes."""

import os
import subprocess
import sys

import psutil
import pytest

import runexp
from project import wait_until
from runexp.prediction import parallel


@pytest.fixture
def _small_chunks(monkeypatch):
    monkeypatch.setattr("runexp.models.base.CHUNK_RECORDS", 7)
    monkeypatch.setattr(parallel, "PROCESS_CHARACTERS", 100)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


@pytest.mark.usefixtures("_small_chunks")
def test_two_processes_write_the_same_file_as_one(rules, tmp_path, monkeypatch, caplog):
    rows = (f"{at:03},{['Oakby', '=1', 'none', ''][at % 4]} {at * 7}\n" for at in range(99))
    (sheet := tmp_path / "in.csv").write_text("order,text\n" + "".join(rows))
    (table := tmp_path / "ids.csv").write_text("id,name,label\n007,Oakby,city\n")
    model = runexp.load(rules, link=table)
    for name, processes in (("two", 2), ("one", 1)):
        monkeypatch.setenv("OMP_NUM_THREADS", str(processes))
        assert parallel.count_processes(model, 1000) == processes
        assert runexp.predict(model, sheet, tmp_path / f"{name}.csv", long=True) == 99
    assert (tmp_path / "two.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()
    assert b",007," in (tmp_path / "two.csv").read_bytes()
    assert caplog.text.count("Left out, for having no span: 7 rows") == 2


@pytest.mark.usefixtures("_small_chunks")
def test_only_a_small_export_with_much_to_do_is_copied(released, monkeypatch):
    exported, in_torch = (runexp.load(released / name) for name in ("onnx", "vote"))
    assert parallel.count_processes(exported, 1000) == 2
    assert parallel.count_processes(exported, 199) == parallel.count_processes(in_torch, 1000) == 1
    monkeypatch.setattr(parallel, "LARGEST_COPY", 1000)
    assert parallel.count_processes(exported, 1000) == 1


def test_a_process_that_dies_is_reported():
    with pytest.raises(runexp.RunError, match="Set OMP_NUM_THREADS=1"):
        list(parallel.fill_in_processes(lambda texts: os._exit(9), ["a"], 1))


KILLED = """
import os, time
from runexp.prediction.parallel import fill_in_processes
fill = lambda texts: print(os.getpid(), flush=True) or time.sleep(99)
list(fill_in_processes(fill, ["a"], 1))
"""


def test_no_process_outlives_a_killed_command():
    with subprocess.Popen([sys.executable, "-c", KILLED], stdout=subprocess.PIPE) as command:
        worker = psutil.Process(int(command.stdout.readline()))
        command.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
