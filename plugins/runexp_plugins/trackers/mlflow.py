"""The `mlflow` tracker."""

import os
import re
from collections.abc import Mapping
from hashlib import sha256
from time import monotonic, time

from filelock import FileLock

from runexp.api import TrackedStep, Tracker
from runexp_plugins.trackers import MlflowOptions

# Metrics are sent in batches, since each call may be a network request.
SENDING_SECONDS = 5
MAX_POINTS = 900
# The names that MLflow accepts on every system: normalised relative paths of safe characters.
VALID_KEY = re.compile(r"[\w\- ][\w.\- ]*(/[\w\- ][\w.\- ]*)*")
LONGEST_KEY = 250


def to_key(name: str) -> str:
    """A name that MLflow accepts. One that is changed gets a hash, to keep `C++` from `C##`."""
    if VALID_KEY.fullmatch(name) and len(name) <= LONGEST_KEY:
        return name
    suffix = f"-{sha256(name.encode()).hexdigest()[:8]}"
    return re.sub(r"^\.|[^\w.\- ]", "_", name)[: LONGEST_KEY - len(suffix)] + suffix


class Mlflow(Tracker):
    """An MLflow run for each step."""

    def __init__(self, options: MlflowOptions, step: TrackedStep) -> None:
        super().__init__(options, step)
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient, entities

        uri = options.uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._entities, self._points, self._sent_at = entities, list[object](), monotonic()
        # Steps that start together would each create the database and the experiment.
        with FileLock(step.results / ".mlflow.lock"):
            self._client = MlflowClient(uri or f"sqlite:///{step.results / 'mlflow.db'}")
            self._run = self._open(options.experiment or step.experiment)
        # MLflow never overwrites a point, so skip those that are repeated after resuming.
        history = self._client.get_metric_history
        names = self._client.get_run(self._run).data.metrics
        self._recorded = {(name, p.step) for name in names for p in history(self._run, name)}

    def _open(self, name: str) -> str:
        client, step, id_file = self._client, self.step, self.step.folder / "run"
        if id_file.exists():
            client.update_run(id_file.read_text(), "RUNNING")
            return id_file.read_text()
        known = client.get_experiment_by_name(name)
        experiment = known.experiment_id if known else client.create_experiment(name)
        tags = {"runexp.fingerprint": step.fingerprint}
        run = client.create_run(experiment, tags=tags, run_name=step.name).info.run_id
        settings = [self._entities.Param(to_key(k), str(v)) for k, v in step.settings.items()]
        client.log_batch(run, params=settings)
        id_file.write_text(run)
        return run

    def log(self, figures: Mapping[str, float], at: int) -> None:
        now = int(1000 * time())
        figures = {to_key(name): value for name, value in figures.items()}
        new = (name for name in figures if (name, at) not in self._recorded)
        self._points += [self._entities.Metric(name, figures[name], now, at) for name in new]
        if len(self._points) >= MAX_POINTS or monotonic() > self._sent_at + SENDING_SECONDS:
            self._send()

    def _send(self) -> None:
        self._client.log_batch(self._run, metrics=self._points)
        self._points, self._sent_at = [], monotonic()

    def close(self, finished: bool) -> None:
        self._end("FINISHED" if finished else "KILLED")

    def fail(self) -> None:
        self._end("FAILED")

    def _end(self, status: str) -> None:
        try:
            self._send()
        finally:
            self._client.set_terminated(self._run, status)
