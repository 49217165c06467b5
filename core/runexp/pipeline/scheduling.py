"""Running steps as soon as they can run, side by side if asked, and going on past failures."""

import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from runexp.errors import InputError, RunError
from runexp.manifest.steps import Step
from runexp.pipeline.computing import complete
from runexp.pipeline.interruption import Interruption
from runexp.pipeline.planning import Experiment
from runexp.training.job import Placement

log = logging.getLogger("runexp")


@dataclass
class Entry:
    experiment: Experiment
    step: Step
    done: bool = False
    # Why it did not finish, for the table, and the error if that was its own.
    note: str | None = None
    error: InputError | RunError | None = None


def run_steps(
    experiments: Sequence[Experiment], placement: Placement, stop: Interruption
) -> list[Entry]:
    entries = {(e, step.name): Entry(e, step) for e in experiments for step in e.steps}
    waiting, free = list(entries.values()), list(range(placement.jobs))
    running: dict[Future[None], tuple[Entry, int]] = {}
    with ThreadPoolExecutor(placement.jobs) as threads:
        while running or (waiting and not stop.asked):
            for entry in list(waiting):
                needs = [entries[entry.experiment, name] for name in entry.step.needs]
                if lost := [need.step.name for need in needs if need.note]:
                    entry.note = f"not started: needs {', '.join(lost)}"
                    waiting.remove(entry)
                elif free and not stop.asked and all(need.done for need in needs):
                    own = replace(placement, slot=free.pop(0))
                    future = threads.submit(complete, entry.experiment, entry.step, own, stop)
                    running[future] = entry, own.slot
                    waiting.remove(entry)
            for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                entry, slot = running.pop(future)
                free.append(slot)
                others = any(entry.step.name not in other.step.needs for other in waiting)
                _settle(entry, future, others or bool(running))
    return list(entries.values())


def _settle(entry: Entry, future: Future[None], others_go_on: bool) -> None:
    try:
        future.result()
        entry.done = True
    except (InputError, RunError) as error:
        entry.note, entry.error = "failed", error
        # The caller gets the error too, but perhaps hours from now.
        if others_go_on:
            log.error("%s\nThe steps that do not need it go on.", error)
