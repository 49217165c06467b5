"""Passing a step's figures to its trackers, in such a way that they cannot harm it."""

import logging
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
from runexp.records import Splits, is_labelled
from runexp.training.progress import Stopped, Track

log = logging.getLogger("runexp")

# How long a step that has finished waits for its trackers. One that failed waits less.
CLOSING_SECONDS = 60

Outcome = Literal["finished", "stopped", "failed"]


class _Chosen(Options):
    trackers: tuple[TrackerChoice, ...]


class _Feed(threading.Thread):
    """One tracker, which may be slow or fail."""

    def __init__(self, tracker: Component, step: TrackedStep) -> None:
        super().__init__(name=tracker.name, daemon=True)
        self._tracker = tracker
        self._step = replace(step, folder=step.folder / digest(tracker.to_json()))
        # Figures, and last of all how the step ended.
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
        except Exception as error:  # Anyone's code, and perhaps a network.
            cause = f"{type(error).__name__}: {error}"
            log.warning("the tracker %s failed, and training goes on: %s", self.name, cause)


@contextmanager
def tracking(worker: Worker, resumed_at: int) -> Iterator[Track]:
    job, root = worker.job, worker.workspace.root.absolute()
    chosen = validate(_Chosen, {"trackers": job.trackers * worker.world.leads}, worker.registry)
    step = TrackedStep(
        *(job.experiment, job.step, root.stem, dict(_dotted(job.settings))),
        *(root.parent.parent, resumed_at, root / "trackers"),
    )
    feeds = [_Feed(tracker, step) for tracker in chosen.trackers]
    outcome: Outcome = "failed"

    def track(figures: Mapping[str, float], at: int) -> None:
        for feed in filter(_Feed.is_alive, feeds):
            feed.queue.put((figures, at))

    for feed in feeds:
        feed.start()
    try:
        yield track
        outcome = "finished"
    except (Stopped, KeyboardInterrupt, SystemExit):
        outcome = "stopped"
        raise
    finally:
        deadline = monotonic() + CLOSING_SECONDS / (1 if outcome == "finished" else 6)
        for feed in feeds:
            feed.queue.put(outcome)
        for feed in feeds:
            feed.join(max(0, deadline - monotonic()))
            if feed.is_alive():
                log.warning(
                    "the tracker %s is not answering, so its record is not whole", feed.name
                )


def has_stuck_tracker() -> bool:
    return any(isinstance(thread, _Feed) for thread in threading.enumerate())


def final_scores(gold: Splits, predicted: Splits, metrics: Mapping[str, Any]) -> dict[str, float]:
    figures = dict(metrics.get("pretraining", {}))
    for split, examples in predicted.items():
        if is_labelled(gold[split]):
            scores = score(gold[split], examples)
            figures |= {f"{split}_{n}": getattr(scores, n) for n in ("precision", "recall", "f1")}
    return {f"final/{name}": value for name, value in figures.items()}


def _dotted(value: Any, *path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _dotted(item, *path, str(key))
    elif value is not None:
        yield ".".join(path), value
