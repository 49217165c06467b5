"""Sending metrics to trackers on background threads, so that a tracker cannot break training."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from queue import SimpleQueue
from time import monotonic
from typing import Any, Literal

from runexp.api.components import Component, TrackerChoice, validate
from runexp.api.services import TrackedStep
from runexp.api.specs import Options
from runexp.digests import digest
from runexp.evaluation.scoring import score
from runexp.execution.job import Worker
from runexp.logs import log
from runexp.records import Splits, is_labelled
from runexp.training.progress import Stopped, Track

# How long a finished step waits for its trackers. A failed or stopped one waits less.
CLOSING_SECONDS = 60

Outcome = Literal["finished", "stopped", "failed"]


class _Trackers(Options):
    trackers: tuple[TrackerChoice, ...]


class _TrackerThread(threading.Thread):
    """Runs one tracker, which may be slow or fail."""

    def __init__(self, tracker: Component, step: TrackedStep) -> None:
        super().__init__(name=tracker.name, daemon=True)
        self._tracker = tracker
        self._step = replace(step, folder=step.folder / digest(tracker.to_json()))
        # (metrics, step) pairs, followed by the outcome.
        self.queue: SimpleQueue[tuple[Mapping[str, float], int] | Outcome] = SimpleQueue()

    def run(self) -> None:
        try:
            self._step.folder.mkdir(parents=True, exist_ok=True)
            tracker = self._tracker.factory(self._tracker.options, self._step)
            while not isinstance(item := self.queue.get(), str):
                tracker.log(*item)
            if item == "failed":
                tracker.fail()
            else:
                tracker.close(item == "finished")
        except Exception as error:  # Third-party code can raise anything.
            cause = f"{type(error).__name__}: {error}"
            log.warning("the tracker %s failed, and training goes on: %s", self.name, cause)


@contextmanager
def tracking(worker: Worker, resumed_at: int) -> Iterator[Track]:
    job, root = worker.job, worker.workspace.root.absolute()
    chosen = validate(_Trackers, {"trackers": job.trackers * worker.world.leads}, worker.registry)
    step = TrackedStep(
        *(job.experiment, job.step, root.stem, dict(_flatten(job.settings))),
        *(root.parent.parent, resumed_at, root / "trackers"),
    )
    threads = [_TrackerThread(tracker, step) for tracker in chosen.trackers]
    outcome: Outcome = "failed"

    def track(metrics: Mapping[str, float], at: int) -> None:
        for thread in filter(_TrackerThread.is_alive, threads):
            thread.queue.put((metrics, at))

    for thread in threads:
        thread.start()
    try:
        yield track
        outcome = "finished"
    except (Stopped, KeyboardInterrupt, SystemExit):
        outcome = "stopped"
        raise
    finally:
        deadline = monotonic() + CLOSING_SECONDS / (1 if outcome == "finished" else 6)
        for thread in threads:
            thread.queue.put(outcome)
        for thread in threads:
            thread.join(max(0, deadline - monotonic()))
            if thread.is_alive():
                log.warning(
                    "the tracker %s is not answering, so its record is not whole", thread.name
                )


def has_stuck_tracker() -> bool:
    return any(isinstance(thread, _TrackerThread) for thread in threading.enumerate())


def final_scores(gold: Splits, predicted: Splits, metrics: Mapping[str, Any]) -> dict[str, float]:
    final = dict(metrics.get("pretraining", {}))
    for split, examples in predicted.items():
        if is_labelled(gold[split]):
            scores = score(gold[split], examples)
            final |= {f"{split}_{n}": getattr(scores, n) for n in ("precision", "recall", "f1")}
    return {f"final/{name}": value for name, value in final.items()}


def _flatten(value: Any, *path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(item, *path, str(key))
    elif value is not None:
        yield ".".join(path), value
