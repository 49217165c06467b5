"""Curves are read back through each tool's own client."""

import os

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import runexp
from project import LSTM
from runexp.api import TrackedStep
from runexp.execution import tracking
from runexp.training.loop import Loop
from runexp.training.world import Stopped
from runexp_plugins.trackers import MlflowOptions
from runexp_plugins.trackers.mlflow import Mlflow

RUN = f"[runs.a]\n{LSTM}\ncheckpoint_steps = 3"
OWN = """
import threading
from runexp.api import Tracker, TrackerSpec, hookimpl

class Own(Tracker):
    def log(self, figures, at):
        {}
    def close(self, finished):
        pass

@hookimpl
def runexp_plugins():
    return [TrackerSpec(name="own", summary="", factory=Own)]
"""


def read_mlflow(results):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{results / 'mlflow.db'}")
    [run] = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    return client, run


def test_a_resumed_run_continues_one_record_in_each_tool(project, launches, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(tracking, "CLOSING_SECONDS", 600)
    monkeypatch.setitem(os.environ, "MLFLOW_DISABLE_TELEMETRY", "true")
    project.write(RUN, top='trackers = ["tensorboard", "mlflow"]')
    step, endings = Loop.step, {4: Stopped, 8: runexp.RunError("power cut")}

    def ending(loop, *arguments):
        if loop.state.step in endings:
            raise endings.pop(loop.state.step)
        return step(loop, *arguments)

    monkeypatch.setattr(Loop, "step", ending)
    for raised, status in [(SystemExit, "KILLED"), (runexp.RunError, "FAILED")]:
        with pytest.raises(raised):
            project.run()
        assert read_mlflow(project.results)[1].info.status == status
    f1 = project.run().test_f1[0]
    history = [epoch["dev_f1"] for epoch in project.read("run.json")["history"]]

    [folder] = project.results.glob("tensorboard/mine/a-*")
    events = EventAccumulator(str(folder)).Reload()
    assert [point.step for point in events.Scalars("train/loss")] == list(range(1, 13))
    assert [point.value for point in events.Scalars("epoch/dev_f1")] == pytest.approx(history)
    assert events.Scalars("final/test_f1")[0].value == pytest.approx(f1)
    assert '"encoder.size": 16' in str(events.Tensors("settings/text_summary")).replace("\\", "")

    client, run = read_mlflow(project.results)
    points = client.get_metric_history(run.info.run_id, "train/loss")
    assert sorted(point.step for point in points) == list(range(1, 13))
    assert (run.info.status, run.data.params["encoder.size"]) == ("FINISHED", "16")
    assert run.data.metrics["final/test_f1"] == pytest.approx(f1)

    project.write(RUN).run()
    assert launches == ["a"] * 3 and list(runexp.results(project.results).step) == ["a"]


def test_mlflow_records_a_value_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "MLFLOW_DISABLE_TELEMETRY", "true")
    plain = ["train/loss", "weights.省", "first name"]
    odd = ["R&D", "R_D", "R+D", "price (net)", "a//b", "a/", "../a", "", "x" * 300, "x" * 301]
    values = {name: float(at) for at, name in enumerate(plain + odd)}
    step = TrackedStep("mine", "a", "0" * 16, values, tmp_path, 0, tmp_path)
    tracker = Mlflow(MlflowOptions(), step)
    tracker.log(values, 1)
    tracker.close(True)
    data = read_mlflow(tmp_path)[1].data
    assert {key: float(value) for key, value in data.params.items()} == data.metrics
    assert sorted(data.metrics.values()) == list(values.values())
    assert [data.metrics[name] for name in plain] == [0, 1, 2]


@pytest.mark.parametrize(
    ("code", "words"),
    [("1 / 0", "failed, and training goes on"), ("threading.Event().wait(5)", "is not answering")],
)
def test_a_tracker_that_fails_or_hangs_costs_nothing(project, caplog, monkeypatch, code, words):
    monkeypatch.setattr(tracking, "CLOSING_SECONDS", 0.2)
    (project.root / "own.py").write_text(OWN.format(code))
    table = project.write(RUN, top='plugins = ["own.py"]\ntrackers = ["own"]').run()
    assert table.test_f1.notna().all() and f"the tracker own {words}" in caplog.text


def test_an_unknown_tracker_is_refused_with_the_nearest(project):
    with pytest.raises(runexp.InputError, match=r'trackers\[0\].*Did you mean "mlflow"'):
        project.write(RUN, top='trackers = ["mflow"]').run()
